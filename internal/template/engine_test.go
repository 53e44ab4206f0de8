package template

import "testing"

func TestWhoGetsAnEngineInside(t *testing.T) {
	const plain, docker = "docker/sandbox-templates:shell", "docker/sandbox-templates:shell-docker"
	for name, c := range map[string]struct {
		choice           *bool
		template, kit    string
		wanted, optional bool
	}{
		"asked":                {choice: new(true), kit: plain, wanted: true},
		"declined":             {choice: new(false), template: docker},
		"the user's template":  {template: "mirror.example.com:5000/shell:1-docker@sha256:0", kit: plain, wanted: true},
		"the kit's image":      {kit: docker, wanted: true, optional: true},
		"replaced":             {template: plain, kit: docker},
		"a name and not a tag": {template: "example.com:5000/my-docker"},
	} {
		if wanted, optional := WantsEngine(c.choice, c.template, c.kit); wanted != c.wanted || wanted && optional != c.optional {
			t.Errorf("%s: wanted %t, optional %t", name, wanted, optional)
		}
	}
	for image, want := range map[string]string{
		plain: "docker.io/" + docker, docker: docker, "example.com/shell:1": "example.com/shell:1",
		"docker/sandbox-templates:claude-code-minimal": "docker.io/docker/sandbox-templates:claude-code-docker",
	} {
		if got := withEngine(image); got != want {
			t.Errorf("%s with an engine is %s, want %s", image, got, want)
		}
	}
}
