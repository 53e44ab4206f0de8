package artifact

import (
	"bytes"
	"cmp"
	"maps"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/sbx/sbx/kit/internal/archive"
	"github.com/sbx/sbx/kit/internal/registry"
	"github.com/sbx/sbx/spec"
)

// Build returns the manifest of a packed kit and its blobs, the config first.
// The same files give the same manifest.
func Build(files []archive.File, s *spec.Spec) (manifest []byte, blobs []registry.Blob, err error) {
	artifactType, build := typeV2, buildV2
	if s.FromV1() {
		artifactType, build = typeV1, buildV1
	}
	if blobs, err = build(files); err != nil {
		return nil, nil, err
	}
	annotations := map[string]string{
		annotationPrefix + "name": s.Name, annotationPrefix + "kind": s.Kind, annotationPrefix + "version": s.Version,
		ocispec.AnnotationTitle: cmp.Or(s.DisplayName, s.Name), ocispec.AnnotationDescription: s.Description,
		ocispec.AnnotationSource: s.SourceURL, ocispec.AnnotationCreated: "1970-01-01T00:00:00Z",
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	manifest, err = registry.Encode(artifactType, blobs[0], blobs[1:], nil, annotations)
	return manifest, blobs, err
}

func buildV1(files []archive.File) ([]registry.Blob, error) {
	var zip bytes.Buffer
	err := archive.WriteZIP(&zip, files)
	return []registry.Blob{registry.Empty(), {MediaType: zipType, Content: zip.Bytes()}}, err
}

func buildV2(files []archive.File) ([]registry.Blob, error) {
	config, byType := registry.Blob{MediaType: specType}, map[string][]archive.File{}
	for _, file := range files {
		if isSpec(file) {
			// The config has no name and no mode, so unusual ones go in the extras.
			if config.Content = file.Content; file.Path == "spec.yaml" && !file.Executable {
				continue
			}
		}
		layerType := extrasType
		for _, p := range places {
			if rest, ok := strings.CutPrefix(file.Path, p.kit); ok {
				layerType, file.Path = filesType, p.layer+rest
			}
		}
		byType[layerType] = append(byType[layerType], file)
	}
	blobs := []registry.Blob{config}
	for _, layerType := range []string{filesType, extrasType} {
		if layerType == extrasType && byType[layerType] == nil {
			continue
		}
		layer, err := archive.WriteLayer(byType[layerType])
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, registry.Blob{MediaType: layerType, Content: layer})
	}
	return blobs, nil
}
