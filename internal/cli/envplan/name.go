package envplan

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// Name is that of a resolved file's sandbox. It loads no kit, since a host
// command may have yet to make one.
func Name(f *envfile.File) string {
	folder := RealPath(f.ProjectDir)
	if f.Workspace != nil {
		folder = f.Workspace.Path
	}
	return cmp.Or(f.Name, sandbox.DefaultName(AgentWord(f.Agent), folder, 1))
}

// AgentWord is an agent's name, or the last part of its reference without a version.
func AgentWord(agent string) string {
	if kit.IsRemote(agent) {
		_, fragment, _ := strings.Cut(agent, "#")
		keys, _ := url.ParseQuery(fragment)
		agent = path.Join(kit.OriginOf(agent).Location, keys.Get("dir"))
	}
	return strings.TrimSuffix(path.Base(agent), ".zip")
}
