package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

const maxServices = 16

var serviceName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$`)

func (d *daemon) serviceRoutes() routeTable {
	return routeTable{"GET /v1/sandboxes/{name}/services/{service}/log": d.serviceLog}
}

func checkServices(services []api.Service) error {
	if len(services) > maxServices {
		return refuse(api.CodeInvalid, "use --docker for a larger set", "a sandbox has at most %d services", maxServices)
	}
	for i, service := range services {
		if _, err := reference.ParseAnyReference(service.Image); err != nil {
			return refuse(api.CodeInvalid, "write --service [NAME=][REGISTRY/]IMAGE[:TAG], in lower case", "%.200q is not an image for a service: %v", service.Image, err)
		}
		if !serviceName.MatchString(service.Name) || service.Name == "localhost" {
			return refuse(api.CodeInvalid, "write --service NAME=IMAGE, with up to 40 lower-case letters, digits and hyphens, a letter first", "%.80q cannot name a service", service.Name)
		}
		if slices.ContainsFunc(services[:i], func(other api.Service) bool { return other.Name == service.Name }) {
			return refuse(api.CodeInvalid, "give each its own name: --service NAME=IMAGE", "two services are called %s", service.Name)
		}
		for j, entry := range service.Env {
			if strings.IndexByte(entry, '=') < 1 || strings.ContainsRune(entry, 0) {
				return refuse(api.CodeInvalid, "write it as NAME=value", "variable number %d of service %s is malformed", j+1, service.Name)
			}
		}
	}
	return nil
}

// resolveServices finds each service's image as a template's is found.
func (d *daemon) resolveServices(ctx context.Context, e *entry, checked checkedRequest, report func(sandbox.Progress)) error {
	var services []sandbox.Service
	for _, service := range checked.Services {
		if _, able := checked.backend.(sandbox.ServiceRunner); !able {
			return refuse(api.CodeInvalid, "leave out --service", "this back end cannot run services")
		}
		checked.Template, checked.build, checked.docker = service.Image, nil, nil
		image, err := d.resolveImage(ctx, checked, report)
		if err != nil {
			return fmt.Errorf("service %s: %w", service.Name, err)
		}
		services = append(services, sandbox.Service{Name: service.Name, Image: service.Image, ImageID: image.ID, Env: service.Env})
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.record.Config.Instance.Services = services
	return nil
}

func describeServices(instance sandbox.Instance) (services []api.Service) {
	for _, service := range instance.Services {
		services = append(services, api.Service{Name: service.Name, Image: service.Image, Env: service.Env}.WithoutValues())
	}
	return services
}

func (d *daemon) serviceLog(w http.ResponseWriter, r *http.Request) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		writeError(w, err)
		return
	}
	name, next := r.PathValue("service"), "it has none; they are added with --service when a sandbox is created"
	var names []string
	for _, service := range e.snapshot().Config.Instance.Services {
		names = append(names, service.Name)
		next = "it has: " + strings.Join(names, ", ")
	}
	if !slices.Contains(names, name) {
		writeError(w, refuse(api.CodeNotFound, next, "sandbox '%s' has no service %.80q", e.name, name))
		return
	}
	tail, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("tail"), "-1"))
	if err != nil {
		writeError(w, invalid(err))
		return
	}
	output := &serviceOutput{response: w}
	if err := e.box.ServiceLog(r.Context(), name, tail, r.URL.Query().Get("follow") == "true", output); err != nil && output.begun {
		panic(http.ErrAbortHandler) // so that the client sees a log cut short
	} else if err != nil {
		writeError(w, hint.With(err, "start the service anew: sbx stop %[1]s && sbx start %[1]s", e.name))
	}
}

// serviceOutput sends each piece of a log at once.
type serviceOutput struct {
	response http.ResponseWriter
	begun    bool
}

func (o *serviceOutput) Write(data []byte) (int, error) {
	if !o.begun {
		o.begun = true
		o.response.Header().Set("Content-Type", "application/octet-stream")
	}
	n, err := o.response.Write(data)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(o.response).Flush()
}
