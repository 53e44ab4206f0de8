package kit_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/kit"
)

func TestOrasCLI(t *testing.T) {
	const (
		kitType   = "application/vnd.docker.sandbox.kit.v2"
		config    = "--config=spec.yaml:" + kitType + ".spec+yaml"
		layerType = ":application/vnd.oci.image.layer.v1.tar+gzip"
	)
	program, registry := kittest.Program(t, "oras"), kittest.Distribution(t)
	t.Setenv("DOCKER_CONFIG", registry.DockerConfig(t))
	dir := folderOf(t, map[string]string{
		"spec.yaml": mixinSpec, "files/home/run": "#!/bin/sh\n", "files/workspace/a": "a",
		"home/agent/run": "#!/bin/sh\n", "workspace/a": "a", "etc/passwd": "", "bundle": "theirs", "image.json": "{}",
	})
	run := func(words ...string) string {
		t.Helper()
		command := exec.Command(words[0], words[1:]...)
		var complaint bytes.Buffer
		command.Dir, command.Stderr, command.Env = dir, &complaint, append(os.Environ(), "COPYFILE_DISABLE=1")
		output, err := command.Output()
		if err != nil {
			t.Fatalf("%v: %v: %s", words, err, &complaint)
		}
		return string(output)
	}
	oras := func(words ...string) string {
		return run(append(append([]string{program}, words...), "--plain-http")...)
	}
	original, repository := load(t, dir), registry.Host+"/k"

	pushed := push(t, original, repository+":ours", kit.Remote{})
	must(t, kit.Attach(t.Context(), pushed.Pinned, kit.SignatureType, kit.Attachment{MediaType: "text/plain", Content: []byte("ours")}, kit.Remote{}))
	var manifest ocispec.Manifest
	must(t, json.Unmarshal([]byte(oras("manifest", "fetch", repository+":ours")), &manifest))
	if manifest.ArtifactType != kitType || len(manifest.Layers) != 1 || manifest.Annotations["vnd.docker.sandbox.kit.name"] != "k" {
		t.Fatalf("manifest: %+v", manifest)
	}
	oras("blob", "fetch", "--output=ours.tgz", repository+"@"+manifest.Layers[0].Digest.String())
	if spec, names := oras("manifest", "fetch-config", repository+":ours"), run("tar", "-tzf", "ours.tgz"); spec != mixinSpec || names != "home/agent/run\nworkspace/a\n" {
		t.Errorf("spec %q, files %q", spec, names)
	}
	if found := oras("discover", "--format=json", pushed.Pinned); !strings.Contains(found, kit.SignatureType) {
		t.Errorf("oras sees no signature: %s", found)
	}

	run("tar", "-czf", "files.tgz", "home", "workspace")
	oras("push", repository+":theirs", "--artifact-type="+kitType, config, "files.tgz"+layerType, "bundle:text/x-unknown")
	oras("attach", repository+":theirs", "--artifact-type="+kit.SignatureType, "bundle:application/json")
	theirs := loadWith(t, repository+":theirs", kit.Remote{})
	wantSameKit(t, original, theirs)
	if fmt.Sprintf("%s", theirs.Signatures) != "[theirs]" || string(payloadOf(t, theirs)) != oras("manifest", "fetch", repository+":theirs") {
		t.Errorf("signatures %s, or a wrong payload", theirs.Signatures)
	}
	must(t, os.Rename(zipFile(t, map[string]string{"spec.yaml": v1Spec}), dir+"/v1.zip"))
	oras("push", repository+":v1", "v1.zip:application/vnd.docker.sandbox.kit.v1.content.zip")
	if name := loadWith(t, repository+":v1", kit.Remote{}).Name(); name != "old" {
		t.Errorf("the v1 kit is called %q", name)
	}

	run("tar", "-czf", "etc.tgz", "etc")
	image := []string{"--config=image.json:" + ocispec.MediaTypeImageConfig, "files.tgz" + layerType}
	for want, words := range map[string][]string{
		"not a kit":              image,
		"not inside home/agent/": {config, "etc.tgz" + layerType},
		"one layer of files":     {config, "etc.tgz" + layerType, "files.tgz" + layerType},
	} {
		oras(append([]string{"push", repository + ":bad"}, words...)...)
		wantRefusal(t, repository+":bad", kit.Remote{}, want)
	}
	oras(append([]string{"push", repository + ":v3", "--annotation=vnd.docker.sandbox.kit.descriptor=x"}, image...)...)
	write(t, dir, "index.json", fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "manifests": [%s]}`,
		ocispec.MediaTypeImageIndex, oras("manifest", "fetch", "--descriptor", repository+":v3")))
	oras("manifest", "push", repository+":index", "index.json")
	for _, tag := range []string{":v3", ":index"} {
		wantRefusal(t, repository+tag, kit.Remote{}, "it is a v3 kit")
	}
}
