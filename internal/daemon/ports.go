package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/portforward"
	"github.com/sbx/sbx/internal/portspec"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

func (d *daemon) publishPorts(r *http.Request, request api.PortsRequest) ([]api.Port, error) {
	mappings, err := portspec.ParseAll(request.Ports)
	if err != nil {
		return nil, invalid(err)
	}
	e, _, err := d.prepareUse(r, nil, false, func(sandbox.Progress) {})
	if err != nil {
		return nil, err
	}
	ports, err := e.box.PublishPorts(r.Context(), mappings, d.portSaver(r, e))
	d.auditChange(r.Context(), e, "published", "ports "+strings.Join(request.Ports, ","), err)
	return describePorts(ports), d.nameHolder(err, mappings)
}

func (d *daemon) unpublishPorts(r *http.Request, request api.PortsRequest) ([]api.Port, error) {
	patterns, err := portspec.ParseAll(request.Ports)
	if err != nil {
		return nil, invalid(err)
	}
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	ports, err := e.box.UnpublishPorts(patterns, d.portSaver(r, e))
	d.auditChange(r.Context(), e, "unpublished", "ports "+strings.Join(request.Ports, ","), err)
	return describePorts(ports), err
}

func (d *daemon) portSaver(r *http.Request, e *entry) func(sandbox.PortChoices) error {
	return func(choices sandbox.PortChoices) error {
		return d.update(r.Context(), e, nil, func(record *store.Sandbox) { record.Config.Ports = choices })
	}
}

func describePorts(ports []sandbox.Port) (described []api.Port) {
	for _, port := range ports {
		described = append(described, api.Port{
			HostIP: port.Host.Addr().String(), HostPort: int(port.Host.Port()), SandboxPort: port.Sandbox, Protocol: port.Network, Name: port.Name,
		})
	}
	return described
}

// checkPorts refuses a busy port before a creation spends minutes on its install steps.
func (d *daemon) checkPorts(specs []string) ([]sandbox.PortMapping, error) {
	mappings, err := portspec.ParseAll(specs)
	if err != nil {
		return nil, invalid(err)
	}
	for _, mapping := range mappings {
		port := mapping.Ports()[0]
		if err := portforward.Probe(port.Network, port.Host); err != nil {
			return nil, d.nameHolder(fmt.Errorf("cannot publish %s: %w", mapping, err), []sandbox.PortMapping{mapping})
		}
	}
	return mappings, nil
}

// nameHolder improves on the error for a busy port if a sandbox holds it, since
// the host's tools would name only the daemon.
func (d *daemon) nameHolder(err error, mappings []sandbox.PortMapping) error {
	if !errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	for _, e := range d.sandboxes.listed() {
		if !e.isSettled() || e.box == nil {
			continue
		}
		for _, held := range e.box.Ports() {
			for _, mapping := range mappings {
				if !collides(held, mapping) {
					continue
				}
				spec := sandbox.PortMapping{HostIP: held.Host.Addr(), HostPort: held.Host.Port(), SandboxPort: uint16(held.Sandbox), Protocol: held.Network}
				return refuse(api.CodeInUse, fmt.Sprintf("choose another host port, or free this one with: sbx port unpublish %s '%s'", e.name, spec),
					"cannot publish %s: %s is already in use, by port %d of sandbox %s", mapping, held.Host, held.Sandbox, e.name)
			}
		}
	}
	return err
}

func collides(held sandbox.Port, mapping sandbox.PortMapping) bool {
	for _, wanted := range mapping.Ports() {
		a, b := held.Host.Addr(), wanted.Host.Addr()
		if held.Network == wanted.Network && held.Host.Port() == wanted.Host.Port() && (a == b || a.IsUnspecified() || b.IsUnspecified()) {
			return true
		}
	}
	return false
}
