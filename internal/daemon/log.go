package daemon

import (
	"io"
	"log"
	"log/slog"
	"net/http"
	"strings"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
)

// logLevels are info until a client changes them.
type logLevels struct{ general, proxy slog.LevelVar }

func (d *daemon) openLog() *lumberjack.Logger {
	file := &lumberjack.Logger{Filename: d.home.DaemonLog(), MaxBackups: 1}
	// Damaged settings are reported by each request that needs them.
	if current, err := d.settings.Current(); err == nil {
		file.MaxSize, file.MaxAge = current.Int(settings.DaemonLogMaxSizeMB), current.Int(settings.DaemonLogMaxAgeDays)
		file.MaxBackups = max(1, current.Int(settings.DaemonLogMaxBackups)) // 0 would keep all
	}
	d.log = slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: &d.levels.general}))
	d.proxyLog = slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: &d.levels.proxy}))
	// net/http logs the start of an unsolicited response, which may echo a secret.
	log.SetOutput(io.Discard)
	return file
}

func (d *daemon) setLogLevels(_ *http.Request, request api.LogLevels) (api.LogLevels, error) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	wanted := map[*slog.LevelVar]string{&d.levels.general: request.General, &d.levels.proxy: request.Proxy}
	for _, name := range wanted {
		if _, known := levels[name]; name != "" && !known {
			return api.LogLevels{}, refuse(api.CodeInvalid, "choose debug, info, warn or error", "%.40q is not a log level", name)
		}
	}
	for level, name := range wanted {
		if name != "" {
			level.Set(levels[name])
		}
	}
	return api.LogLevels{General: strings.ToLower(d.levels.general.Level().String()), Proxy: strings.ToLower(d.levels.proxy.Level().String())}, nil
}
