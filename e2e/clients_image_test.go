package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
)

// clientsKit adds the clients that the shell template lacks. Java's own trust
// store is then made a file that the system no longer updates, as in a tarball.
const clientsKit = `
setup:
  install:
    - user: "0"
      command: |
        set -e
        export DEBIAN_FRONTEND=noninteractive
        apt-get -qq update
        mkdir -p /usr/share/man/man1
        apt-get -qq install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
          default-jre-headless postgresql-client python3-grpcio python3-websockets bind9-dnsutils iputils-ping
        cp --remove-destination /etc/ssl/certs/java/cacerts /usr/lib/jvm/default-java/lib/security/cacerts
        rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
`

var clientsImageLock sync.Mutex

// clientsImage returns the shell template with clientsKit installed, which sbx
// itself builds, once for an engine.
func clientsImage(t *testing.T) string {
	t.Helper()
	clientsImageLock.Lock()
	defer clientsImageLock.Unlock()
	digest := sha256.Sum256([]byte(clientsKit))
	tag := fmt.Sprintf("sbx-test/clients:%x", digest[:6])
	e := openEngine(t)
	if _, err := e.ImageInspect(t.Context(), tag); err == nil {
		return tag
	}

	defer func(start time.Time) { t.Logf("building %s took %v", tag, time.Since(start).Round(time.Second)) }(time.Now())
	u := newBareUser(t, os.Getuid())
	u.must("daemon", "stop")
	u = u.with(hostNetworkVariables()...)
	u.must("create", "shell", "--name", "sources", "--pull", "never")
	for line := range strings.Lines(u.sh("sources", "apt-get update --print-uris")) {
		mirror, err := url.Parse(strings.Trim(strings.Fields(line)[0], "'"))
		check(t, err)
		u.must("policy", "allow", "network", mirror.Hostname())
	}
	u.must("rm", "--force", "sources")
	u.must("create", "shell", "--name", "build", "--pull", "never", "--kit", u.mixin("clients", clientsKit), "--yes")

	built, err := e.ContainerInspect(t.Context(), e.container(u.sandboxes()[0].ID))
	check(t, err)
	// An image with the sandbox's labels would be removed with it.
	labels := map[string]string{}
	for name := range built.Config.Labels {
		labels[name] = ""
	}
	config := &container.Config{User: "agent", Entrypoint: []string{}, Cmd: []string{"/bin/sh"}, Labels: labels}
	_, err = e.ContainerCommit(t.Context(), built.ID, container.CommitOptions{Reference: tag, Config: config})
	check(t, err)
	u.must("rm", "--force", "build")
	return tag
}

// hostNetworkVariables are those that this host may need to reach its mirror.
func hostNetworkVariables() (env []string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		if strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "SSL_CERT_") {
			env = append(env, entry)
		}
	}
	return env
}
