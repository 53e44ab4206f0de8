package imageregistry

import (
	"net/http"
	"reflect"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/sandbox"
)

func TestDescribePinsAnImageAndReadsWhatHoldsOnEveryNode(t *testing.T) {
	repository := kittest.Referrers(t).Host + "/team/agent"
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", Config: v1.Config{
		Env: []string{"PATH=/opt/amd64"}, WorkingDir: "/app", Entrypoint: []string{"agent"}, Cmd: []string{"--go"}, Volumes: map[string]struct{}{"/data": {}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "amd64"}}})
	for tag, pushed := range map[string]interface {
		remote.Taggable
		Digest() (v1.Hash, error)
	}{"one": image, "several": index} {
		reference, _ := name.ParseReference(repository + ":" + tag)
		if err := remote.Push(reference, pushed); err != nil {
			t.Fatal(err)
		}
		digest, _ := pushed.Digest()
		pinned := repository + "@" + digest.String()
		want := sandbox.Image{ID: pinned, Digests: []string{pinned}, Volumes: []string{"/data"}, ImageConfig: sandbox.ImageConfig{Command: []string{"agent", "--go"}}}
		if tag == "one" {
			want.Architecture, want.Env, want.WorkingDir = "amd64", []string{"PATH=/opt/amd64"}, "/app"
		}
		if got, err := Describe(t.Context(), reference.String(), sandbox.RegistryLogin{}, http.DefaultTransport); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v\nwant %+v", tag, got, err, want)
		}
	}
	if _, err := Describe(t.Context(), repository+":missing", sandbox.RegistryLogin{}, http.DefaultTransport); err == nil {
		t.Error("a missing tag was described")
	}
}
