package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
)

func newDfCommand(a *app) *cobra.Command {
	var verbose bool
	var format output.Format
	cmd := &cobra.Command{
		Use:     "df",
		Short:   "Show the disk space that sandboxes, templates and sbx itself take",
		Example: "  sbx df\n  sbx df -v --json",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDf(cmd.Context(), a, verbose, format) },
	}
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list each sandbox, template and file")
	formatFlags(cmd, &format)
	return cmd
}

type diskTotal struct {
	Type        string         `json:"type"`
	Count       int            `json:"count"`
	Active      int            `json:"active"`
	Bytes       int64          `json:"size"`
	Reclaimable int64          `json:"reclaimable"`
	Items       []api.DiskItem `json:"items,omitempty"`
}

func diskTotals(items []api.DiskItem, verbose bool) (totals []diskTotal) {
	for _, kind := range []string{api.DiskSandbox, api.DiskVolumes, api.DiskTemplate, api.DiskCache, api.DiskState} {
		total := diskTotal{Type: kind}
		for _, item := range items {
			if item.Type != kind {
				continue
			}
			if total.Count, total.Bytes = total.Count+1, total.Bytes+item.Bytes; item.Active {
				total.Active++
			} else {
				total.Reclaimable += item.Bytes
			}
			if verbose {
				total.Items = append(total.Items, item)
			}
		}
		totals = append(totals, total)
	}
	return totals
}

func humanSize(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }

func runDf(ctx context.Context, a *app, verbose bool, format output.Format) error {
	caller := describeCaller()
	usage, err := a.daemon().DiskUsage(ctx, caller)
	if err != nil {
		return err
	}
	totals := diskTotals(usage.Items, verbose)
	header, rows := []string{"TYPE", "COUNT", "ACTIVE", "SIZE", "RECLAIMABLE"}, [][]string{}
	if verbose {
		header = []string{"TYPE", "NAME", "ACTIVE", "SIZE"}
	}
	for _, total := range totals {
		if !verbose {
			rows = append(rows, []string{total.Type, strconv.Itoa(total.Count), strconv.Itoa(total.Active), humanSize(total.Bytes), humanSize(total.Reclaimable)})
		}
		for _, item := range total.Items {
			rows = append(rows, []string{item.Type, item.Name, strconv.FormatBool(item.Active), humanSize(item.Bytes)})
		}
	}
	if format.Structured() {
		err = format.Encode(a.stdout, totals)
	} else {
		err = output.WriteTable(a.stdout, header, rows)
	}
	for _, problem := range usage.Problems {
		err = errors.Join(err, errors.New("the figures leave out an engine: "+problem))
	}
	return err
}
