// Package artifact turns the files of a packed kit into an OCI artifact, in the
// layout of Docker's sandboxes, and back.
package artifact

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/sbx/sbx/kit/internal/archive"
	"github.com/sbx/sbx/kit/internal/registry"
	"github.com/sbx/sbx/spec"
)

const (
	typeV2     = "application/vnd.docker.sandbox.kit.v2"
	typeV1     = "application/vnd.docker.sandbox.kit.v1"
	specType   = typeV2 + ".spec+yaml"
	zipType    = typeV1 + ".content.zip"
	filesType  = ocispec.MediaTypeImageLayerGzip
	extrasType = "application/vnd.sbx.kit.extras.v1.tar+gzip"

	annotationPrefix = "vnd.docker.sandbox.kit."
)

var (
	// ErrNotKit is the error for an image, an index or another tool's artifact.
	ErrNotKit = errors.New("it is a container image or another kind of artifact, not a kit")
	// ErrV3 is the error for a v3 kit.
	ErrV3 = errors.New("it is a v3 kit, a separate format that sbx does not read")
)

// places pairs the folders of a kit with those of its files layer.
var places = []struct{ kit, layer string }{{"files/home/", "home/agent/"}, {"files/workspace/", "workspace/"}}

// Parts are the blobs of a manifest that hold the kit. Their sizes are within the limits.
type Parts struct {
	// Spec is nil for a v1 artifact, whose one layer holds it.
	Spec   *ocispec.Descriptor
	Layers []ocispec.Descriptor
}

// Inspect reads a manifest.
func Inspect(data []byte) (Parts, error) {
	var manifest ocispec.Manifest
	if len(data) > registry.MaxManifestBytes || json.Unmarshal(data, &manifest) != nil {
		return Parts{}, errors.New("its manifest is not valid")
	}
	var parts Parts
	keep := func(types ...string) (counts map[string]int) {
		counts = map[string]int{}
		parts.Layers = slices.DeleteFunc(slices.Clone(manifest.Layers), func(layer ocispec.Descriptor) bool {
			counts[layer.MediaType]++
			return !slices.Contains(types, layer.MediaType)
		})
		return counts
	}
	switch _, v3 := manifest.Annotations[annotationPrefix+"descriptor"]; {
	case manifest.Config.MediaType == specType:
		parts.Spec = &manifest.Config
		if counts := keep(filesType, extrasType); counts[filesType] != 1 || counts[extrasType] > 1 {
			return Parts{}, fmt.Errorf("a kit has one layer of files and at most one of extras, and this has %d and %d", counts[filesType], counts[extrasType])
		}
		if size := manifest.Config.Size; size < 0 || size > spec.MaxBytes {
			return Parts{}, fmt.Errorf("its spec is larger than %d MiB", spec.MaxBytes>>20)
		}
	case manifest.ArtifactType == typeV2:
		return Parts{}, fmt.Errorf("its config must be the spec, of type %s", specType)
	case v3:
		return Parts{}, ErrV3
	case keep(zipType)[zipType] != 1:
		return Parts{}, ErrNotKit
	}
	room := int64(archive.MaxPackedBytes)
	for _, layer := range parts.Layers {
		if layer.Size < 0 || layer.Size > room {
			return Parts{}, fmt.Errorf("its layers are larger than %d MiB", archive.MaxPackedBytes>>20)
		}
		room -= layer.Size
	}
	return parts, nil
}

// Unpack checks blobs against their manifest, and returns the files as a ZIP
// of the kit would hold them. A v1 artifact ignores config.
func Unpack(manifest, config []byte, layers [][]byte) ([]archive.File, error) {
	parts, err := Inspect(manifest)
	if err != nil {
		return nil, err
	}
	holds := func(want ocispec.Descriptor, blob []byte) bool { return digest.FromBytes(blob) == want.Digest }
	if !slices.EqualFunc(parts.Layers, layers, holds) || (parts.Spec != nil && !holds(*parts.Spec, config)) {
		return nil, errors.New("its spec or its layers are not those of its manifest")
	}
	if parts.Spec == nil {
		files, err := archive.ReadZIP(layers[0])
		if err != nil {
			return nil, fmt.Errorf("its ZIP layer is refused: %w", err)
		}
		return files, nil
	}
	var all []archive.File
	for i, layer := range layers {
		files, err := archive.ReadLayer(layer)
		for j := 0; j < len(files) && err == nil; j++ {
			err = place(&files[j], parts.Layers[i].MediaType, config)
		}
		if err != nil {
			return nil, fmt.Errorf("its layer %s is refused: %w", parts.Layers[i].Digest, err)
		}
		all = append(all, files...)
	}
	if !slices.ContainsFunc(all, isSpec) {
		all = append(all, archive.File{Path: "spec.yaml", Content: config})
	}
	slices.SortFunc(all, func(a, b archive.File) int { return strings.Compare(a.Path, b.Path) })
	return all, archive.Check(all)
}

// place gives a layer's file its path in the kit. The extras may not change
// what a reader that ignores them sees.
func place(file *archive.File, layerType string, config []byte) error {
	for _, p := range places {
		if rest, ok := strings.CutPrefix(file.Path, p.layer); ok && layerType == filesType {
			file.Path = p.kit + rest
			return nil
		}
		if strings.HasPrefix(file.Path, p.kit) && layerType == extrasType {
			return fmt.Errorf("%.200q belongs in the layer of files", file.Path)
		}
	}
	switch {
	case layerType == filesType:
		return fmt.Errorf("%.200q is not inside home/agent/ or workspace/", file.Path)
	case isSpec(*file) && !bytes.Equal(file.Content, config):
		return errors.New("it holds a second, different spec")
	}
	return nil
}

func isSpec(file archive.File) bool { return file.Path == "spec.yaml" || file.Path == "spec.yml" }
