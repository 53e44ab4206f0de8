package template

import (
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/hint"
)

type texts = map[string]string

func tree(t *testing.T, files texts) string {
	t.Helper()
	root, contents := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		contents[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(root, contents); err != nil {
		t.Fatal(err)
	}
	return root
}

const (
	debianRelease = "ID=debian\nVERSION_CODENAME=\"bookworm\"\n"
	stanzas       = "Types: deb\nEnabled: no\nURIs: http://off.example.test/debian\nSuites: bookworm\nComponents: main\n\n" +
		"Types: deb deb-src\n# note\nURIs: mirror+file:///etc/apt/mirrors/debian.list\nSuites:\n bookworm\nComponents: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.gpg"
	oneLiners = "deb cdrom:[Debian 12]/ bookworm main\n" +
		"deb [ arch=amd64 signed-by=/vendor.gpg ] https://vendor.example.test/debian bookworm main\n" +
		"deb https://legacy.example.test/node bookworm main\n" +
		"deb [arch=amd64] https://me:hunter2@apt.example.test/mirror bookworm contrib main # ours\r\n" +
		"deb https://me:hunter2@apt.example.test/mirror bookworm-updates main\n" +
		"deb http://security.example.test/ bookworm-security main"
	npmrc = "\ufeff; registry=https://off.example.test\r\nregistry = \"https://me:hunter2@npm.example.test/all/?token=hunter2\"\r\n" +
		"//npm.example.test/:_authToken=hunter2\r\n@a:registry=https://a.example.test ; note\r\n@b:registry=https://b.example.test/${TOKEN}/\r\n"
)

func TestReadHostConfig(t *testing.T) {
	for name, test := range map[string]struct {
		files, env texts
		want       HostConfig
	}{
		"nothing": {},
		"one-line sources": {files: texts{"etc/os-release": debianRelease, "etc/apt/sources.list": oneLiners},
			want: HostConfig{AptSuite: "bookworm", AptMirror: "https://apt.example.test/mirror", AptSecurityMirror: "http://security.example.test/"}},
		"stanzas": {files: texts{
			"etc/os-release": debianRelease, "etc/apt/sources.list.d/debian.sources": stanzas,
			"etc/apt/mirrors/debian.list":        "# near\nhttps://cloud.example.test/debian\tpriority:1\n",
			"etc/apt/sources.list.d/a.list":      "deb https://vendor.example.test/debian bookworm main",
			"etc/apt/sources.list.d/a.list.save": oneLiners,
		}, want: HostConfig{AptSuite: "bookworm", AptMirror: "https://cloud.example.test/debian"}},
		"not Debian": {files: texts{"etc/os-release": "ID=ubuntu\nVERSION_CODENAME=bookworm", "etc/apt/sources.list": oneLiners}},
		"npmrc": {files: texts{"etc/npmrc": "registry=https://global.example.test", "home/.npmrc": npmrc},
			want: HostConfig{NPMRegistry: "https://npm.example.test/all/", NPMScopes: texts{"@a": "https://a.example.test"}}},
		"variables": {files: texts{"etc/npmrc": "registry=https://global.example.test"},
			env:  texts{"NPM_CONFIG_REGISTRY": "http://env.example.test:4873", "HTTP_PROXY": "http://me:hunter2@proxy.example.test:3128"},
			want: HostConfig{NPMRegistry: "http://env.example.test:4873", HTTPProxy: "http://proxy.example.test:3128"}},
		"wildcard": {env: texts{"npm_config_registry": "https://**/"}},
	} {
		root := tree(t, test.files)
		got := readHostConfig(root, func(name string) string {
			if name == "HOME" {
				return filepath.Join(root, "home")
			}
			return test.env[name]
		})
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func FuzzMirrorsHoldNoCredentials(f *testing.F) {
	for _, seed := range []string{stanzas, oneLiners, npmrc} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var config HostConfig
		config.readNPMRC(text)
		mirrors := []string{text, config.NPMRegistry}
		for _, source := range append(parseOneLineSources(text), parseStanzaSources(text)...) {
			mirrors = append(mirrors, source.uri)
		}
		for _, mirror := range mirrors {
			mirror = publicURL(mirror)
			parsed, err := url.Parse(mirror)
			if err != nil || parsed.User != nil || strings.ContainsAny(mirror, "?# \t\n\"") || strings.ContainsAny(hostAndPort(mirror), "*,") {
				t.Errorf("kept %q (%v)", mirror, err)
			}
		}
	})
}

func TestAptProxyStaysOutOfArguments(t *testing.T) {
	settings := parseAptSettings("Acquire=\nAcquire::http::Proxy=http://me:hunter2@proxy.example.test\nAcquire::Check-Date=false\nAcquire::Check-Valid-Until=true\n")
	host := HostConfig{AptMirror: "http://apt.example.test/debian"}
	arguments := bootstrapArguments(host, settings, "trixie")
	_, env := host.aptAccess(settings)
	if all := strings.Join(append(env, arguments...), " "); settings.httpProxy == "" || strings.Contains(all, "hunter2") || strings.Contains(all, "Valid-Until") ||
		!slices.Contains(arguments, `--aptopt=Acquire::Check-Date "false";`) || !slices.Contains(arguments, "deb http://apt.example.test/debian trixie main") {
		t.Errorf("settings = %+v, arguments and variables = %s", settings, all)
	}
}

func TestHostCertificates(t *testing.T) {
	block := func(kind, content string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)}))
	}
	a, b := block("CERTIFICATE", "a"), block("CERTIFICATE", "b")
	root := tree(t, texts{"own": "\ufeff" + strings.ReplaceAll(a+block("PRIVATE KEY", "key"), "\n", "\r\n"), "system": b + a, "empty": ""})
	if got, err := hostCertificates(root+"/own", []string{root + "/absent", root + "/system"}, nil); string(got) != a+b {
		t.Errorf("got %s, %v", got, err)
	}
	for _, own := range []string{root + "/absent", root + "/empty", ""} {
		if _, err := hostCertificates(own, nil, nil); hint.Of(err) == "" {
			t.Errorf("%q gave %v", own, err)
		}
	}
}
