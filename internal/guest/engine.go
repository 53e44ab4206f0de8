//go:build linux

package guest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/network"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// containerBundle is in /dev, so that an image built in the container keeps no trace of it.
const containerBundle = "/dev/sbx-ca-certificates.crt"

// bootForEngine keeps NET_ADMIN, without which dockerd can make no network.
func bootForEngine(transport string) error {
	if err := requireInit(); err != nil {
		return err
	}
	var captureError string
	if err := network.InstallEngineCapture(); err != nil {
		captureError = err.Error()
	}
	return serve(transport, captureError, true)
}

// RunRuntime becomes runc, once it has given the container or process that the
// arguments describe the sandbox's CAs.
func RunRuntime(arguments []string) error {
	runc, err := exec.LookPath("runc")
	if err != nil {
		return err
	}
	// A container without the CAs is better than none, and its output is not ours to write to.
	_ = addTrust(arguments)
	return unix.Exec(runc, append([]string{runc}, arguments...), os.Environ())
}

func addTrust(arguments []string) error {
	option := func(name string) string {
		if i := slices.Index(arguments, name); i >= 0 && i+1 < len(arguments) {
			return arguments[i+1]
		}
		return ""
	}
	if _, err := os.Stat(protocol.CABundlePath); err != nil {
		return err
	}
	if process := option("--process"); process != "" && slices.Contains(arguments, "exec") {
		return editJSON(process, addTrustVariables)
	}
	bundle := option("--bundle")
	if bundle == "" || !slices.Contains(arguments, "create") && !slices.Contains(arguments, "run") {
		return nil
	}
	return editJSON(filepath.Join(bundle, "config.json"), func(config map[string]any) {
		mounts, _ := config["mounts"].([]any)
		config["mounts"] = append(mounts, map[string]any{
			"destination": containerBundle, "type": "bind", "source": protocol.CABundlePath, "options": []string{"bind", "ro"},
		})
		if process, ok := config["process"].(map[string]any); ok {
			addTrustVariables(process)
		}
	})
}

// addTrustVariables leaves alone those that the image or the user has set.
func addTrustVariables(process map[string]any) {
	env, _ := process["env"].([]any)
	for _, entry := range protocol.TrustVariables(containerBundle) {
		prefix := strings.TrimSuffix(entry, containerBundle)
		if !slices.ContainsFunc(env, func(set any) bool { return strings.HasPrefix(fmt.Sprint(set), prefix) }) {
			env = append(env, entry)
		}
	}
	process["env"] = env
}

// editJSON keeps the fields that it does not know, and 64-bit numbers whole.
func editJSON(path string, edit func(map[string]any)) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil || object == nil {
		return err
	}
	edit(object)
	if data, err = json.Marshal(object); err != nil {
		return err
	}
	if err := os.WriteFile(path+".sbx", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".sbx", path)
}
