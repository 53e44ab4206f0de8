package daemon

import (
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
	"github.com/sbx/sbx/sandbox/local"
)

func (b *backends) connectLocal(target placement.Target) (sandbox.Backend, error) {
	options := local.Options{Folder: b.home.LocalFolder(), Guest: b.guest}
	if engine, err := docker.Dial(target.Endpoint); err == nil { // there may be none
		options.Engine = engine
	}
	return local.Connect(options)
}

// puller returns the request's back end. The local one pulls by itself, so it
// gets the caller's proxy and certificates.
func (d *daemon) puller(c checkedRequest) sandbox.Backend {
	if backend, isLocal := c.backend.(*local.Backend); isLocal {
		return backend.Through(upstream.Transport(c.settings, c.shell, d.secrets.Get))
	}
	return c.backend
}
