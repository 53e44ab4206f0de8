package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

func newKitInspectCommand(a *app) *cobra.Command {
	var o readOptions
	var resolved bool
	cmd := &cobra.Command{
		Use:     "inspect KIT",
		Short:   "Print a kit as sbx reads it",
		Long:    "Print a kit in version 2 form, with its arguments filled in, and its files and digest.\nJSON also has the version 1 names manifest, caps, commands, publishedPorts and agentContext.\n\n" + referenceHelp,
		Example: "  sbx kit inspect claude\n  sbx kit inspect ./examples/forked-agent --resolved --json",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runKitInspect(cmd.Context(), a, args[0], resolved, o)
		},
	}
	o.bind(cmd)
	cmd.Flags().BoolVar(&resolved, "resolved", false, "merge in the kits that it extends")
	return cmd
}

// inspection is a kit as inspect shows it.
type inspection struct {
	spec     *spec.Spec
	info     kit.Info
	files    []planview.File
	warnings []string
}

func runKitInspect(ctx context.Context, a *app, reference string, resolved bool, o readOptions) error {
	opened, args, err := o.open(ctx, a, reference)
	if err != nil {
		return err
	}
	found := inspection{spec: opened.Spec, info: opened.Info, files: planview.Files("", opened.Files), warnings: []string{}}
	for _, warning := range opened.Warnings {
		found.warnings = append(found.warnings, warning.String())
	}
	if resolved {
		if err := found.resolve(opened.Source, args); err != nil {
			return err
		}
	}
	if o.format.Structured() {
		structured, err := found.structured()
		if err != nil {
			return err
		}
		return o.format.Encode(a.stdout, structured)
	}
	for _, warning := range found.warnings {
		a.warn("%s", warning)
	}
	text, err := found.text()
	if err != nil {
		return err
	}
	return a.printSpec(text)
}

func (i *inspection) resolve(source kit.Source, args map[string]string) (err error) {
	if i.spec, err = kit.Resolve(source, kit.OpenOptions{Args: args}); err != nil {
		return err
	}
	plan, err := kit.Preview(source, kit.ComposeOptions{Args: args})
	if err != nil {
		return err
	}
	// The resolved spec still only names its mixins, so their files are not its own.
	files := slices.Concat(planview.Files("files/home/", plan.HomeFiles), planview.Files("files/workspace/", plan.WorkspaceFiles))
	i.files = output.List(slices.DeleteFunc(files, func(file planview.File) bool {
		return slices.ContainsFunc(plan.Kits, func(info kit.Info) bool { return info.Name == file.Kit && info.Role == kit.RoleIncluded })
	}))
	return nil
}

// text is a valid spec, since the rest is in comments.
func (i *inspection) text() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(i.spec), encoder.Close()); err != nil {
		return nil, err
	}
	fmt.Fprintf(&text, "\n# Digest: %s\n", i.info.Digest)
	if i.info.Pinned != "" {
		fmt.Fprintf(&text, "# Pinned: %s\n", plaintext.Line(i.info.Pinned))
	}
	for _, file := range i.files {
		fmt.Fprintf(&text, "# File: %s\n", plaintext.Line(file.String()))
	}
	return text.Bytes(), nil
}

// structured has the spec's own keys, and beside them the version 1 names that wrappers read.
func (i *inspection) structured() (map[string]any, error) {
	type object = map[string]any
	encoded, err := json.Marshal(i.spec)
	if err != nil {
		return nil, err
	}
	s := i.spec
	all := object{"credentials": []any{}, "environment": object{}}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err := decoder.Decode(&all); err != nil {
		return nil, err
	}
	if i.info.Pinned != "" {
		all["pinned"] = i.info.Pinned
	}
	maps.Copy(all, object{
		"reference": i.info.Reference, "digest": i.info.Digest, "files": i.files, "warnings": i.warnings,
		"manifest": object{
			"schemaVersion": s.SchemaVersion, "kind": s.Kind, "name": s.Name, "version": s.Version,
			"displayName": s.DisplayName, "description": s.Description, "sourceURL": s.SourceURL,
		},
		"caps":           object{"network": s.Permissions.Network},
		"commands":       object{"install": output.List(s.Setup.Install), "startup": output.List(s.Setup.Startup), "initFiles": output.List(s.Setup.Files)},
		"publishedPorts": output.List(s.Ports),
		"agentContext":   s.AgentInstructions.Content,
	})
	return all, nil
}
