package sandbox

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx/sbx/kit"
)

// cacheFormat changes with the meaning of a key or of an entry.
const cacheFormat = "sbx-install-cache-1"

func digestOf(parts ...any) (string, error) {
	encoded, err := json.Marshal(parts)
	return fmt.Sprintf("%x", sha256.Sum256(encoded)), err
}

// installKey digests what install steps can see of a sandbox that is yet to be
// launched. It starts from the whole configuration, so a new field counts.
func installKey(config Config, host Host, outside ...any) (string, error) {
	config.Instance.ID, config.Instance.SocketFolder = "", ""
	if !readsName(config.Plan) {
		config.Instance.Name = ""
	}
	env, err := (&Sandbox{config: config, host: host}).environment(nil)
	if err != nil {
		return "", err
	}
	certificates, err := host.Certificates()
	if err != nil {
		return "", err
	}
	plan := config.Plan.Digest()
	config.Plan, config.Ports, config.Git.Base = nil, PortChoices{}, ""
	return digestOf(cacheFormat, plan, config, env, certificates, outside)
}

// readsName goes by the text of the steps and of what they could run or expand.
func readsName(plan *kit.Plan) bool {
	pattern := regexp.MustCompile(`SANDBOX_(NAME|VM_ID)|HOSTNAME|(^|[^-\w])(get)?hostname\b|uname +-\w*[an]`)
	return slices.ContainsFunc(plan.Install, func(step kit.InstallStep) bool { return pattern.MatchString(step.Command) }) ||
		slices.ContainsFunc(plan.HomeFiles, func(file kit.File) bool { return pattern.Match(file.Content) }) ||
		slices.ContainsFunc(plan.Variables, func(variable kit.Variable) bool { return pattern.MatchString(variable.Value) })
}

// topNames lists the top of each shared folder, since no watch sees a step test
// whether a file exists. It leaves out what the first sandbox itself puts there.
func topNames(config Config) (names []string, err error) {
	for i, mount := range config.Instance.shared() {
		if info, err := os.Stat(mount.Source); err != nil || !info.IsDir() {
			continue // the launch explains a missing one
		}
		entries, err := os.ReadDir(mount.Source)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			fromKit := func(file kit.File) bool { return strings.HasPrefix(file.Path+"/", entry.Name()+"/") }
			if i > 0 || !slices.ContainsFunc(config.Plan.WorkspaceFiles, fromKit) {
				names = append(names, fmt.Sprintf("%d/%x", i, entry.Name()))
			}
		}
	}
	return names, nil
}
