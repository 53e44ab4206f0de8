package gitfetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/kit/internal/transfer"
)

const maxComplaintBytes = 4096

// overPipes talks to git-upload-pack on this machine, or through the user's
// own ssh: only that reads all of ~/.ssh/config, jump hosts and includes too.
func (r *Repository) overPipes(ctx context.Context, use func(session, *packp.AdvRefs) error) error {
	watch := transfer.NewWatch(ctx)
	defer watch.Stop()
	command := safegit.Command(watch.Context, "upload-pack", r.Reference.address.Path)
	if !r.Reference.IsLocal() {
		words := r.sshCommand()
		command = exec.CommandContext(watch.Context, words[0], words[1:]...)
	}
	command.Env = append(command.Environ(), "GIT_PROTOCOL=version=0", "LC_ALL=C")
	var complaint lastBytes
	command.Stderr, command.WaitDelay = &complaint, time.Second
	in, err := command.StdinPipe()
	if err != nil {
		return err
	}
	out, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return hint.With(err, "install %s, or use a git+https reference", command.Args[0])
	}
	// A child of the command, such as a ProxyCommand, may hold the pipe open.
	context.AfterFunc(watch.Context, func() { _ = out.Close() })
	s := pipeSession{in, watch.Reader(out)}
	refs, err := s.AdvertisedReferencesContext(ctx)
	if err == nil {
		err = use(s, refs)
	}
	_ = s.Close()
	_ = out.Close()
	defer time.AfterFunc(time.Second, watch.Stop).Stop()
	failed := command.Wait() != nil
	if err = watch.Explain(err); err != nil && failed && hint.Of(err) == "" && len(complaint) > 0 {
		return r.explainComplaint(strings.Join(strings.Fields(string(complaint)), " "))
	}
	return err
}

func (r *Repository) sshCommand() []string {
	words := []string{"ssh"}
	if custom := os.Getenv("GIT_SSH_COMMAND"); custom != "" {
		words = []string{"sh", "-c", custom + ` "$@"`, "ssh"}
	} else {
		words = append(words, movedHomeOptions()...)
	}
	words = append(words, "-T", "-o", "BatchMode=yes", "-o", "ClearAllForwardings=yes", "-o", "ForwardAgent=no")
	address := r.Reference.address
	if port := address.Port(); port != "" {
		words = append(words, "-p", port)
	}
	if address.User != nil {
		words = append(words, "-l", address.User.Username())
	}
	path := address.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return append(words, "--", address.Hostname(), "git-upload-pack '"+strings.ReplaceAll(path, "'", `'\''`)+"'")
}

// movedHomeOptions points ssh, which ignores $HOME, at a home that is not the
// account's, as in many CI jobs.
func movedHomeOptions() (options []string) {
	home := os.Getenv("HOME")
	if account, err := user.Current(); home == "" || (err == nil && account.HomeDir == home) {
		return nil
	}
	add := func(name string, option func(path string) []string) {
		path := filepath.Join(home, ".ssh", name)
		if _, err := os.Stat(path); err == nil {
			options = append(options, option(path)...)
		}
	}
	add("config", func(path string) []string { return []string{"-F", path} })
	add("known_hosts", func(path string) []string { return []string{"-o", `UserKnownHostsFile="` + path + `"`} })
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		add(name, func(path string) []string { return []string{"-i", path} })
	}
	return options
}

// explainComplaint goes by text, since ssh and git have one status for all failures.
func (r *Repository) explainComplaint(text string) error {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(text), phrase) })
	}
	err := fmt.Errorf("%.600q", text[max(0, len(text)-600):])
	switch {
	case says("host key verification failed"):
		return hint.With(fmt.Errorf("the host's key is unknown or has changed: %w", err),
			"check its fingerprint, and accept it by running: git ls-remote %s", r.Reference.address.String())
	case says("permission denied ("):
		return hint.With(fmt.Errorf("the host accepts none of your SSH keys: %w", err), "check the user's name in the address, and load your key with ssh-add")
	case says("not appear to be a git repository", "repository not found"):
		return hint.With(fmt.Errorf("%w: %w", transfer.ErrNotFound, err), "check the repository's path")
	case says("connection reset", "connection closed", "timed out", "broken pipe", "temporary failure"):
		return transfer.Transient(err)
	}
	return err
}

type lastBytes []byte

func (b *lastBytes) Write(more []byte) (int, error) {
	*b = append(*b, more...)
	*b = (*b)[max(0, len(*b)-maxComplaintBytes):]
	return len(more), nil
}

type pipeSession struct {
	in  io.WriteCloser
	out io.Reader
}

func (s pipeSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	err := refs.Decode(io.LimitReader(s.out, maxRefListBytes))
	if errors.Is(err, packp.ErrEmptyAdvRefs) || (err == nil && refs.IsEmpty()) {
		return nil, transport.ErrEmptyRemoteRepository
	}
	transport.FilterUnsupportedCapabilities(refs.Capabilities)
	return refs, err
}

func (s pipeSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	if err := request.UploadRequest.Encode(s.in); err != nil {
		return nil, err
	}
	if err := pktline.NewEncoder(s.in).EncodeString("done\n"); err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.out))
}

// Close says that no more is wanted, to a server that may have gone.
func (s pipeSession) Close() error {
	_, _ = s.in.Write(pktline.FlushPkt)
	return s.in.Close()
}
