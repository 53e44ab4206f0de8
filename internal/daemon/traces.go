package daemon

import (
	"context"
	"os"
	"time"

	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/telemetry"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/secret"
)

const exportEvery, longestExportPause, exportTimeout = time.Second, time.Minute, 10 * time.Second

func (d *daemon) trace(span telemetry.Span) {
	if !span.Uncountable && setting(d, (*settings.Settings).String, settings.UsageOTLPEndpoint) != "" {
		d.spans.Add(span)
	}
}

func (d *daemon) exportSpans(ctx context.Context) {
	for pause := exportEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err := d.sendSpans(ctx); err == nil {
			pause = exportEvery
		} else if pause = min(2*pause, longestExportPause); ctx.Err() == nil {
			d.log.Warn("cannot export traces", "setting", settings.UsageOTLPEndpoint, "error", err)
		}
	}
}

func (d *daemon) sendSpans(ctx context.Context) error {
	spans := d.spans.Take()
	if len(spans) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	retry, err := d.send(ctx, spans)
	if retry {
		d.spans.PutBack(spans)
	}
	return err
}

func (d *daemon) send(ctx context.Context, spans []telemetry.Span) (retry bool, err error) {
	current, err := d.settings.Current()
	if err != nil {
		return true, err
	}
	collector := telemetry.Collector{Endpoint: current.String(settings.UsageOTLPEndpoint)}
	if collector.Endpoint == "" {
		return false, nil
	}
	hasHeaders, err := d.secrets.Has("", settings.OTLPHeadersSecret)
	if hasHeaders {
		collector.Headers, err = d.secrets.Resolve(ctx, secret.Key{Service: settings.OTLPHeadersSecret})
	}
	if err != nil {
		return true, err
	}
	transport, err := upstream.NewTransport(current, upstream.ReadVariables(os.Getenv), d.secrets.Get)
	if err != nil {
		return true, err
	}
	defer transport.CloseIdleConnections()
	collector.Transport = transport
	build, _ := version.Current()
	return collector.Send(ctx, spans, build)
}
