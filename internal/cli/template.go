package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/sandbox/docker"
)

func newTemplateCommand(a *app) *cobra.Command {
	cmd := group("template", "Save, load, list and remove the images that sandboxes start from",
		"  sbx template save claude-shop shop:v1\n  sbx run claude --template shop:v1",
		newTemplateSaveCommand(a), newTemplateLoadCommand(a), newTemplateLsCommand(a), newTemplateRmCommand(a))
	cmd.AddCommand(cloudCommands("inspect")...)
	return cmd
}

type templateLsOptions struct {
	all, digests, whole bool
	backend             string
	format              output.Format
}

func newTemplateLsCommand(a *app) *cobra.Command {
	var o templateLsOptions
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List the templates that sbx saved, loaded, built or uses",
		Example: "  sbx template ls\n  sbx template ls --all --json",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runTemplateLs(cmd.Context(), a, o) },
	}
	cmd.Flags().BoolVarP(&o.all, "all", "a", false, "also list the engine's other images")
	cmd.Flags().BoolVar(&o.digests, "digests", false, "show each image's digest in its registry")
	cmd.Flags().BoolVar(&o.whole, "no-trunc", false, "do not shorten IDs")
	templateBackendFlag(cmd, &o.backend)
	formatFlags(cmd, &o.format)
	return cmd
}

func templateBackendFlag(cmd *cobra.Command, backend *string) {
	cmd.Flags().Var(oneOf(backend, placement.Docker, placement.Local), "backend", "whose images, if not those of the setting backend")
}

// templateRequest says whose images are meant.
func templateRequest(backend string) (request api.TemplateRequest, err error) {
	if request.Backend = backend; backend == "" {
		current, err := loadSettings()
		if err != nil {
			return request, err
		}
		request.Backend = current.String(settings.Backend)
	}
	switch request.Backend {
	case placement.Kubernetes:
		err = hint.With(errors.New("the kubernetes back end stores no images: its nodes pull them"), "for those on this machine, pass --backend docker or --backend local")
	case placement.Docker:
		request.Engine, err = docker.Resolve(os.Getenv)
	}
	return request, err
}

func runTemplateLs(ctx context.Context, a *app, o templateLsOptions) error {
	request, err := templateRequest(o.backend)
	if err != nil {
		return err
	}
	request.All = o.all
	templates, err := a.daemon().Templates(ctx, request)
	switch {
	case err != nil:
		return err
	case o.format.Structured():
		return o.format.Encode(a.stdout, output.List(templates))
	case len(templates) == 0:
		return a.result("No templates found. Save one with: sbx template save SANDBOX TAG")
	}
	const none, shortID = "<none>", 12
	rows := [][]string{{"REPOSITORY", "TAG", "DIGEST", "IMAGE ID", "FLAVOR", "CREATED"}}
	for _, t := range templates {
		id := t.ID
		if !o.whole {
			id = strings.TrimPrefix(id, "sha256:")
			id = id[:min(len(id), shortID)]
		}
		rows = append(rows, []string{cmp.Or(t.Repository, none), cmp.Or(t.Tag, none), cmp.Or(t.Digest, none), id, cmp.Or(t.Flavor, "-"), timeAgo(t.CreatedAt)})
	}
	for i := range rows {
		if !o.digests {
			rows[i] = slices.Delete(rows[i], 2, 3)
		}
	}
	return output.WriteTable(a.stdout, rows[0], rows[1:])
}

func newTemplateRmCommand(a *app) *cobra.Command {
	var force bool
	var backend string
	var format output.Format
	cmd := &cobra.Command{
		Use: "rm TAG|DIGEST|ID...", Aliases: []string{"remove"},
		Short:   "Remove templates from the engine, or from the local back end",
		Example: "  sbx template rm shop:v1",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, names []string) error {
			return runTemplateRm(cmd.Context(), a, names, backend, force, format)
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also remove an image that sbx did not make, or the name of one in use")
	templateBackendFlag(cmd, &backend)
	formatFlags(cmd, &format)
	return cmd
}

func runTemplateRm(ctx context.Context, a *app, names []string, backend string, force bool, format output.Format) error {
	request, err := templateRequest(backend)
	if err != nil {
		return err
	}
	return a.removeEach(ctx, "Template", names, format, func(ctx context.Context, name string) (string, error) {
		request.Reference, request.Force = name, force
		removed, err := a.daemon().RemoveTemplate(ctx, request)
		if err != nil {
			return "", err
		}
		return removed[0].ID, nil
	})
}
