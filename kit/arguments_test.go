package kit_test

import (
	"strings"
	"testing"

	"github.com/sbx/sbx/kit"
)

func TestMisspeltRequiredArgumentIsNamed(t *testing.T) {
	sources := []kit.Source{
		load(t, "shell"),
		sourceOf("schemaVersion: \"2\"\nkind: mixin\nname: cloud\nargs: {region: {required: true}}"),
		sourceOf("schemaVersion: \"2\"\nkind: mixin\nname: maps\nargs: {regions: {default: all}}"),
	}
	for key, want := range map[string]string{
		"regoin":       `no kit declares "regoin": did you mean region?`,
		"cloud.Region": `no kit declares "cloud.Region": did you mean cloud.region?`,
		"regions":      "",
		"colour":       "",
	} {
		_, err := kit.Compose(sources, kit.ComposeOptions{Args: map[string]string{key: "hunter2"}})
		wantText(t, err, "args.region: needs a value", want)
		if strings.Contains(err.Error(), "hunter2") || want == "" && strings.Contains(err.Error(), "did you mean") {
			t.Errorf("%s: %v", key, err)
		}
	}
}
