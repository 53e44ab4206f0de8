package cli

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/template"
	"github.com/sbx/sbx/kit"
)

// serviceOptions is what runs beside the agent.
type serviceOptions struct {
	services, serviceEnv []string
	// docker is nil unless the flag is given.
	docker *bool
}

func (o *serviceOptions) bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.services, "service", nil, "run `[NAME=]IMAGE` beside the sandbox, on its loopback (repeatable)")
	flags.StringArrayVar(&o.serviceEnv, "service-env", nil, "set `[SERVICE.]NAME[=VALUE]` in one service or all (repeatable)")
	flags.BoolFunc("docker", "start a Docker engine inside, in privileged mode (implied by a -docker template)", func(text string) error {
		chosen, err := strconv.ParseBool(text)
		o.docker = &chosen
		return err
	})
}

// addServices repeats no value in an error, since any may be a password.
func (o *serviceOptions) addServices(request *api.CreateRequest) error {
	request.Docker = o.docker
	for _, text := range o.services {
		name, image, named := strings.Cut(text, "=")
		if !named {
			name, image = defaultServiceName(text), text
		}
		request.Services = append(request.Services, api.Service{Name: name, Image: image})
	}
	for i, text := range o.serviceEnv {
		if err := setServiceVariable(request.Services, text); err != nil {
			return fmt.Errorf("--service-env number %d %w", i+1, err)
		}
	}
	return nil
}

// defaultServiceName is the last part of an image's name, as a host name.
func defaultServiceName(image string) string {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return strings.NewReplacer(".", "-", "_", "-").Replace(name)
}

func setServiceVariable(services []api.Service, text string) error {
	if len(services) == 0 {
		return hint.With(errors.New("has no service to go to"), "add --service IMAGE")
	}
	name, value, assigned := strings.Cut(text, "=")
	if owner, rest, dotted := strings.Cut(name, "."); dotted {
		i := slices.IndexFunc(services, func(service api.Service) bool { return service.Name == owner })
		if i < 0 {
			return hint.With(errors.New("names no service before its dot"), "begin it with a service's name, as in %s.NAME=value", services[0].Name)
		}
		services, name = services[i:i+1], rest
	}
	if !assigned {
		if value, assigned = os.LookupEnv(name); !assigned {
			return hint.With(errors.New("names a variable that is not set here"), "export it, or write NAME=value")
		}
	}
	if name == "" || strings.ContainsAny(name, " \t\r\n") || !utf8.ValidString(name+value) {
		return hint.With(errors.New("is not NAME=value in UTF-8"), "write it as in POSTGRES_PASSWORD=dev")
	}
	for i := range services {
		others := slices.DeleteFunc(services[i].Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		services[i].Env = append(others, name+"="+value)
	}
	return nil
}

// companions describes an order's services and engine, for a plan or the consent screen.
func (o *order) companions(plan *kit.Plan) (view planview.Companions) {
	view.Docker, _ = template.WantsEngine(o.docker, o.template, plan.Image)
	for _, service := range o.request.Services {
		view.Services = append(view.Services, service.WithoutValues())
	}
	return view
}

func (d *differences) compareServices(o *order, box *api.SandboxDetail) {
	differs := func(format string, args ...any) {
		d.lines, d.needsRemoval = append(d.lines, fmt.Sprintf(format, args...)), true
	}
	for _, want := range o.request.Services {
		i := slices.IndexFunc(box.Services, func(have api.Service) bool { return have.Name == want.Name })
		if i < 0 {
			differs("+ service: %s=%s", want.Name, want.Image)
			continue
		}
		if have := box.Services[i].Image; have != want.Image {
			differs("~ service %s: %s (was %s)", want.Name, want.Image, have)
		}
		if want = want.WithoutValues(); len(want.Env) > 0 && want.EnvDigest != box.Services[i].EnvDigest {
			differs("~ service %s: other variables or values", want.Name)
		}
	}
	if o.docker != nil && *o.docker != box.Docker {
		differs("~ --docker: %t (was %t)", *o.docker, box.Docker)
	}
}
