package cli

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/sharedhost"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

const onTheServer = "its owner runs that on the server (on Kubernetes: `kubectl exec` into the daemon's pod)"

// isShared reports whether commands go to a shared daemon, and never to this machine's.
func isShared() bool { return os.Getenv(sharedhost.Variable) != "" }

func (a *app) sharedHost() (*sharedhost.Host, error) {
	a.findingHost.Do(func() { a.host, a.hostErr = sharedhost.Find(os.Getenv) })
	return a.host, a.hostErr
}

// sharedURL is empty without a shared daemon. checkReach has refused a malformed one.
func sharedURL() string {
	if host, err := sharedhost.Find(os.Getenv); err == nil {
		return host.String()
	}
	return ""
}

// sharedClient tells the server nothing of this shell.
func (a *app) sharedClient() *api.Client {
	host, err := a.sharedHost()
	if err != nil {
		return api.NewSharedClient(noHost{err})
	}
	client := api.NewSharedClient(host)
	client.OnBuild = a.warnOfOtherRelease
	return client
}

type noHost struct{ err error }

func (h noHost) RoundTrip(*http.Request) (*http.Response, error) { return nil, h.err }

// warnOfOtherRelease lets other builds of one release pass: a team seldom has the very same.
func (a *app) warnOfOtherRelease(build string) {
	theirs, _, _ := strings.Cut(build, " ")
	if own, _ := version.Current(); theirs != "" && theirs != own {
		a.checkBuild.Do(func() {
			a.warn("the shared daemon is sbx %.40s, and this is %s; if something fails, upgrade the older", theirs, own)
		})
	}
}

// checkSharedOrder refuses what would mean the server's machine, and sends a clone.
func (o *order) checkSharedOrder() error {
	mounts := o.request.Workspaces
	if sandbox.ClonePath(mounts) != "" {
		mounts[0].Sent = true
	}
	if shared := sandbox.SharedMounts(mounts); len(shared) > 0 {
		return hint.With(fmt.Errorf("the daemon at %s cannot share a folder of this machine, such as %s", sharedhost.Variable, shared[0].Source), "send it with --clone or --copy")
	}
	for _, request := range o.request.Secrets {
		if request.Source != nil { // which holds variables of this shell
			return hint.With(fmt.Errorf("the secret %s has a source, which a shared daemon does not run", request.Service), "add `snapshot: true` to it, so that its value is fetched here and sent once")
		}
	}
	if o.saved != nil && len(o.request.Kits) == len(o.saved.Kits) { // the server has these very bytes
		o.request.Kits = nil
	}
	return nil
}

// checkPinnedHost keeps git and ssh from reaching another daemon than they were set up for.
func (a *app) checkPinnedHost() error {
	pinned := os.Getenv(sharedhost.PinVariable)
	if pinned == "" {
		return nil
	}
	if host, err := a.sharedHost(); err == nil && host.String() == pinned {
		return nil
	}
	return hint.With(fmt.Errorf("this sandbox is on the shared daemon at %s", pinned), "start git, ssh or your editor from a shell in which SBX_HOST names that, and SBX_API_KEY holds its key")
}

// showAnyway has foreign kits shown and agreed to, although a key needs no consent.
func showAnyway(review *api.Review) {
	if isShared() {
		review.NeedsConsent = slices.ContainsFunc(review.Plan.Kits, func(info kit.Info) bool { return !info.Builtin })
	}
}
