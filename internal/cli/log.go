package cli

import (
	"errors"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"pawl.dev/pawl/internal/controller/logging"
)

// logFormat is the value of --log-format.
type logFormat string

const (
	textLog logFormat = "text"
	jsonLog logFormat = "json"
)

func (f *logFormat) String() string { return string(*f) }
func (f *logFormat) Type() string   { return "text|json" }

func (f *logFormat) Set(value string) error {
	if *f = logFormat(value); *f != textLog && *f != jsonLog {
		return errors.New("use text or json")
	}
	return nil
}

// logOptions shape the controller's log.
type logOptions struct {
	level  slog.Level
	format logFormat
}

func (o *logOptions) addFlags(flags *pflag.FlagSet) {
	o.format = textLog
	flags.TextVar(&o.level, "log-level", slog.LevelInfo, "`level` of the log: debug, info, warn or error")
	flags.Var(&o.format, "log-format", "format of the log")
}

// start returns the log, and sends what the libraries say to it.
func (o *logOptions) start(out io.Writer) *logging.Log {
	options := &slog.HandlerOptions{Level: o.level, ReplaceAttr: inPawlsKeys}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if o.format == jsonLog {
		handler = slog.NewJSONHandler(out, options)
	}
	log := logging.New(handler)
	libraries := logr.FromSlogHandler(log.Libraries.Handler())
	klog.SetLogger(libraries)
	ctrllog.SetLogger(libraries)
	slog.SetLogLoggerLevel(slog.LevelWarn) // net/http tells of a handler's panic through package log.
	slog.SetDefault(log.Libraries)
	return log
}

func inPawlsKeys(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 {
		switch attr.Key {
		case "err":
			attr.Key = "error"
		case "controllerKind":
			attr.Key = "kind"
		}
	}
	return attr
}
