package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/sandbox"
)

func newTemplateSaveCommand(a *app) *cobra.Command {
	var file string
	var request api.TemplateRequest
	cmd := &cobra.Command{
		Use:   "save SANDBOX TAG",
		Short: "Save a stopped sandbox's files as a template",
		Long: `Save a stopped sandbox's files as a template. It holds no workspace, volume, variable,
rule or secret of the sandbox, no credential file, and none of the CAs that sbx added.`,
		Example: "  sbx stop claude-shop\n  sbx template save claude-shop shop:v1 -o shop.tar",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Sandbox, request.Reference = args[0], args[1]
			return runTemplateSave(cmd.Context(), a, request, file)
		},
	}
	cmd.Flags().StringVarP(&file, "output", "o", "", "also write it to this `FILE`, for sbx template load")
	cmd.Flags().BoolVarP(&request.Force, "force", "f", false, "take the tag even from an image that sbx did not save")
	return cmd
}

// newSaveCommand is the old spelling.
func newSaveCommand(a *app) *cobra.Command {
	cmd := newTemplateSaveCommand(a)
	cmd.Hidden = true
	return cmd
}

func runTemplateSave(ctx context.Context, a *app, request api.TemplateRequest, file string) (err error) {
	var draft *os.File
	if file != "" { // opened first, so that a bad path costs no waiting
		if draft, err = draftBeside(file); err != nil {
			return hint.With(fmt.Errorf("cannot write %s: %w", file, err), "give -o the path of a file in a folder that you can write to")
		}
		defer os.Remove(draft.Name())
		defer draft.Close()
	}
	var saved api.Template
	err = a.showProgress(false, func(report func(sandbox.Progress)) (err error) {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Saving the files of " + request.Sandbox})
		if saved, err = a.daemon().SaveTemplate(ctx, request); err != nil || draft == nil {
			return err
		}
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Writing " + file})
		request.Reference = saved.Repository + ":" + saved.Tag
		if err = errors.Join(a.daemon().ExportTemplate(ctx, request, io.MultiWriter(draft, &byteCounter{report: report})), draft.Close()); err == nil {
			err = os.Rename(draft.Name(), file)
		}
		if err != nil {
			return hint.With(fmt.Errorf("the template is saved, but writing %s failed: %w", file, err), "check that the disk has room, and try again")
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = a.result("Template %s:%s saved (%s)", saved.Repository, saved.Tag, humanSize(saved.Size))
	a.say("Use it with: sbx run AGENT %s", plaintext.ShellWords("--template", request.Reference))
	return err
}

// byteCounter reports how much has been written to it.
type byteCounter struct {
	report func(sandbox.Progress)
	done   int64
}

func (c *byteCounter) Write(data []byte) (int, error) {
	c.done += int64(len(data))
	c.report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: c.done})
	return len(data), nil
}

// draftBeside lets a file be replaced only by a whole archive.
func draftBeside(file string) (*os.File, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return os.CreateTemp(filepath.Dir(file), ".sbx-template-")
}

func newTemplateLoadCommand(a *app) *cobra.Command {
	var backend string
	cmd := &cobra.Command{
		Use:     "load FILE",
		Short:   "Load templates from an archive of sbx template save or docker save",
		Example: "  sbx template load shop.tar",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runTemplateLoad(cmd.Context(), a, args[0], backend)
		},
	}
	templateBackendFlag(cmd, &backend)
	return cmd
}

func runTemplateLoad(ctx context.Context, a *app, file, backend string) error {
	into, err := templateRequest(backend)
	if err != nil {
		return err
	}
	archive, err := os.Open(file)
	if err != nil {
		return hint.With(err, "check the archive's path")
	}
	defer archive.Close()
	if info, err := archive.Stat(); err == nil && info.IsDir() {
		return hint.With(fmt.Errorf("%s is a folder", file), "give an archive that `sbx template save -o` or `docker save` wrote")
	}
	var loaded []string
	err = a.showProgress(false, func(report func(sandbox.Progress)) (err error) {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Loading " + file})
		loaded, err = a.daemon().LoadTemplate(ctx, into, io.TeeReader(archive, &byteCounter{report: report}))
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return results(a, loaded, func(name string) string { return "Template " + name + " loaded" })
}
