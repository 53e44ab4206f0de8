package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/internal/unixsock"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

var errFakeRunning = errors.New("already running")

// fakeDaemon serves the API from memory. It writes each change to the file
// "changes" in its home, and its processes are the little programs in attach.
type fakeDaemon struct {
	mu      sync.Mutex
	mux     *http.ServeMux
	changes *os.File
	boxes   []*api.SandboxDetail
	policy  api.Policy
	secrets []api.Secret
	process api.ProcessRequest
	// bound lists the routes that a creation had consent for.
	bound []kit.Route
}

func runFakeDaemon(ctx context.Context, h home.Home) error {
	held := flock.New(h.DaemonLock())
	if mine, _ := held.TryLock(); !mine {
		return errFakeRunning
	}
	defer held.Close()
	changes, err := os.OpenFile(filepath.Join(h.Folder, "changes"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	listener, err := unixsock.Listen(h.DaemonSocket())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	f := &fakeDaemon{mux: http.NewServeMux(), changes: changes}
	f.routeSandboxes()
	f.routeChanges()
	f.routeRulesAndSecrets()
	f.routePolicyReports()
	number, revision := version.Current()
	route(f, "GET /v1/daemon", func(*http.Request, none) any {
		return api.Daemon{Version: number, Revision: revision, PID: os.Getpid()}
	})
	route(f, "DELETE /v1/daemon", func(*http.Request, none) any { stop(); return nil })
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		other, _ := os.ReadFile(filepath.Join(h.Folder, "other-build"))
		w.Header().Set(api.BuildHeader, number+" "+revision+strings.TrimSpace(string(other)))
		f.mux.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	<-ctx.Done()
	return server.Shutdown(context.WithoutCancel(ctx)) // Close could cut off the answer to a stop
}

type none struct{}

func route[T any](f *fakeDaemon, pattern string, answer func(*http.Request, T) any) {
	f.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		var body T
		_ = json.NewDecoder(r.Body).Decode(&body)
		name := r.PathValue("name")
		var result any = &api.Error{Code: api.CodeNotFound, Message: "sandbox '" + name + "' not found", Next: "list them with: sbx ls"}
		if name == "" || f.box(r) != nil || strings.HasSuffix(pattern, "/settle") {
			result = answer(r, body)
		}
		if _, failed := result.(*api.Error); failed {
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(w).Encode(result)
	})
}

func (f *fakeDaemon) record(format string, args ...any) { fmt.Fprintf(f.changes, format+"\n", args...) }

func (f *fakeDaemon) box(r *http.Request) *api.SandboxDetail {
	for _, box := range f.boxes {
		if name := r.PathValue("name"); box.Name == name || box.ID == name {
			return box
		}
	}
	return nil
}

func (f *fakeDaemon) review(request api.CreateRequest) api.Review {
	plan, err := kit.Compose(request.Kits, kit.ComposeOptions{Args: request.KitArgs})
	if err != nil {
		panic("the command line let an invalid kit through: " + err.Error())
	}
	return f.reviewPlan(plan, request.Consent)
}

func (f *fakeDaemon) reviewPlan(plan *kit.Plan, consent string) api.Review {
	review := api.Review{Plan: plan, Digest: plan.Digest(), PolicyChosen: f.policy.Preset != ""}
	review.NeedsConsent = slices.ContainsFunc(plan.Kits, func(info kit.Info) bool { return !info.Builtin })
	for _, credential := range plan.Credentials {
		status := api.CredentialStatus{Service: credential.Service}
		status.Stored = slices.ContainsFunc(f.secrets, func(s api.Secret) bool { return s.Service == credential.Service })
		for _, route := range credential.Routes {
			if !route.Builtin && consent != review.Digest && !slices.Contains(f.bound, route) {
				status.Unbound = append(status.Unbound, route.Domain)
			}
		}
		review.Credentials = append(review.Credentials, status)
	}
	return review
}

func (f *fakeDaemon) create(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var request api.CreateRequest
	_ = json.NewDecoder(r.Body).Decode(&request)
	events := json.NewEncoder(w)
	_ = events.Encode(api.Event{Progress: &sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Preparing the image"}})
	switch request.Template {
	case "endless":
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		f.record("undo %s", request.Name)
		return
	case "broken":
		_ = events.Encode(api.Event{Error: &api.Error{Code: api.CodeFailed, Message: "install failed:\n\x1b[2Jboom", Next: "fix the kit"}})
		return
	}
	review := f.review(request)
	box := &api.SandboxDetail{
		Sandbox: api.Sandbox{Name: request.Name, ID: "id-" + request.Name, Agent: review.Plan.Agent, Status: "running"},
		Plan:    review.Plan, Kits: request.Kits, Digest: review.Digest, Credentials: review.Credentials,
		Template: request.Template, CPUs: request.CPUs, MemoryBytes: request.MemoryBytes,
	}
	for _, mount := range request.Workspaces {
		box.Workspaces = append(box.Workspaces, workspace.Format(sandbox.Mount{Source: mount.Source, ReadOnly: mount.ReadOnly}))
		mount.Target = workspace.Target(mount)
		box.Mounts = append(box.Mounts, mount)
	}
	for _, credential := range review.Plan.Credentials {
		if request.Consent == review.Digest {
			f.bound = append(f.bound, credential.Routes...)
		}
	}
	box.Ports = fakePorts(box.Plan)
	f.boxes = append(f.boxes, box)
	f.record("create %s consent=%t env=%q", box.Name, request.Consent == review.Digest, request.Env)
	_ = events.Encode(api.Event{Sandbox: &box.Sandbox})
}

func (f *fakeDaemon) routeSandboxes() {
	const one = " /v1/sandboxes/{name}"
	f.mux.HandleFunc("POST /v1/sandboxes", f.create)
	f.mux.HandleFunc("POST"+one+"/processes/{id}/attach", f.attach)
	route(f, "POST /v1/reviews", func(_ *http.Request, request api.CreateRequest) any { return f.review(request) })
	route(f, "GET /v1/sandboxes", func(*http.Request, none) any { return f.boxes })
	route(f, "GET"+one, func(r *http.Request, _ none) any { return f.box(r) })
	route(f, "POST"+one+"/settle", func(*http.Request, none) any { return nil })
	route(f, "POST"+one+"/notices", func(r *http.Request, _ none) any {
		return []sandbox.Progress{{Kind: sandbox.ProgressWarning, Text: "startup failed within " + r.FormValue("wait")}}
	})
	route(f, "POST"+one+"/consent", func(r *http.Request, _ none) any {
		f.box(r).Credentials = nil
		f.record("consent %s", f.box(r).Name)
		return nil
	})
	route(f, "POST"+one+"/start", func(r *http.Request, _ none) any {
		f.box(r).Status = "running"
		return api.Event{Sandbox: &f.box(r).Sandbox}
	})
	route(f, "POST"+one+"/stop", func(r *http.Request, _ none) any {
		f.box(r).Status = "stopped"
		return f.box(r)
	})
	route(f, "DELETE"+one, func(r *http.Request, _ none) any {
		box := f.box(r)
		f.boxes = slices.DeleteFunc(f.boxes, func(other *api.SandboxDetail) bool { return other == box })
		f.record("remove %s", box.Name)
		return box
	})
	route(f, "POST"+one+"/processes", func(r *http.Request, request api.ProcessRequest) any {
		if slices.Contains(request.Command, "absent") {
			return &api.Error{Code: api.CodeCommandNotFound, Message: "absent: command not found"}
		}
		f.process = request
		return api.Process{ID: "p", SandboxID: f.box(r).ID}
	})
}

func (f *fakeDaemon) routeRulesAndSecrets() {
	route(f, "GET /v1/policy", func(*http.Request, none) any { return f.policy })
	route(f, "PUT /v1/policy/preset", func(_ *http.Request, request api.PresetRequest) any {
		f.policy.Preset = request.Preset
		f.policy.Rules, _ = policy.Preset(request.Preset)
		f.record("preset %s", request.Preset)
		return nil
	})
	route(f, "POST /v1/policy/rules", func(_ *http.Request, request api.RuleRequest) any {
		added := api.RuleResult{Rule: policy.Rule{
			ID: "r" + strconv.Itoa(len(f.policy.Rules)), Effect: request.Effect, Resources: request.Resources,
			Source: policy.SourceLocal, Sandbox: request.Sandbox, Methods: request.Methods, Path: request.Path, Query: request.Query,
		}}
		if request.Resources[0] == "org.test" { // no command makes an organisation's rule
			added.Rule.Source = policy.SourceOrg
		}
		for _, rule := range f.policy.Rules {
			if rule.Effect != request.Effect && slices.Contains(rule.Resources, request.Resources[0]) {
				added.Opposed = append(added.Opposed, rule)
			}
		}
		f.policy.Rules = append(f.policy.Rules, added.Rule)
		return added
	})
	route(f, "POST /v1/policy/removals", func(_ *http.Request, request api.RuleRemoval) any {
		return slices.DeleteFunc(slices.Clone(f.policy.Rules), func(rule policy.Rule) bool { return rule.ID != request.ID })
	})
	route(f, "GET /v1/policy/log", func(*http.Request, none) any {
		return api.PolicyLog{Blocked: []api.HostLog{{Sandbox: "box", Host: "evil\x1b.test:443", ProxyType: "forward", Reason: "no rule", Count: 3}}}
	})
	route(f, "GET /v1/secrets", func(*http.Request, none) any { return f.secrets })
	route(f, "POST /v1/secrets", func(_ *http.Request, request api.SecretRequest) any {
		stored := api.Secret{Service: request.Service, Sandbox: request.Sandbox, Store: "file"}
		if !slices.Contains(f.secrets, stored) {
			f.secrets = append(f.secrets, stored)
		} else if !request.Overwrite {
			return &api.Error{Code: api.CodeExists, Message: "exists"}
		}
		f.record("secret %s/%s=%s", request.Sandbox, request.Service, request.Value)
		return stored
	})
	route(f, "DELETE /v1/secrets", func(r *http.Request, _ none) any {
		f.secrets = slices.DeleteFunc(f.secrets, func(s api.Secret) bool {
			return s.Service == r.FormValue("service") && s.Sandbox == r.FormValue("sandbox")
		})
		return nil
	})
}

// attach describes the process, then exits with N for "exit N". "cat" first
// echoes input, sizes and signals on the alternate screen, until EOF or a TERM.
func (f *fakeDaemon) attach(w http.ResponseWriter, _ *http.Request) {
	f.mu.Lock()
	process := f.process
	f.mu.Unlock()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", api.StreamProtocol)
	send := func(kind stream.Kind, format string, args ...any) {
		_, _ = conn.Write(stream.NewFrame(kind, fmt.Appendf(nil, format, args...)))
	}
	exit := func(code int) { send(stream.KindExit, "%s", []byte{byte(code)}) }
	for frames := stream.NewReader(buffered); ; {
		frame, err := frames.Next()
		if err != nil {
			return
		}
		switch frame.Kind() {
		case stream.KindAttach:
			_, _ = conn.Write(stream.Encode(stream.KindWelcome, stream.Welcome{}))
			send(stream.KindStdout, "agent=%t command=%q env=%q stdin=%t tty=%t size=%v\n", process.Agent, process.Command, process.Env, process.Stdin, process.TTY, process.Size)
			if command := strings.Join(process.Command, " "); command != "cat" {
				code, _ := strconv.Atoi(strings.TrimPrefix(command, "exit "))
				exit(code)
			} else if process.TTY {
				send(stream.KindStdout, "\x1b[?1049hready\n")
			}
		case stream.KindInput:
			send(stream.KindStdout, "input %q\n", frame.Payload())
		case stream.KindResize:
			size, _ := stream.Decode[stream.Size](frame)
			send(stream.KindStdout, "resized %v\n", size)
		case stream.KindSignal:
			if send(stream.KindStdout, "signal %s\n", frame.Payload()); string(frame.Payload()) == "TERM" {
				exit(42)
			}
		case stream.KindInputEnd:
			exit(0)
		}
	}
}
