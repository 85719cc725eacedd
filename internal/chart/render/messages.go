package render

import (
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/fault"
)

// Messages end up in conditions and events, so they are short, and drop the
// values that Helm quotes, which may be secret.

const (
	maxMessageBytes = 4 << 10
	maxWarnings     = 50
)

var tplArgument = regexp.MustCompile(`(error during tpl function execution|cannot parse template)(?: for)? "(?:[^"\\]|\\.)*"`)

func templateFailed(err error) error {
	message := strings.Join(strings.Fields(tplArgument.ReplaceAllString(err.Error(), "$1")), " ")
	return fault.Permanent(ReasonTemplateFailed, "%s; correct the values that this template reads, or the template", message)
}

func invalidOutput(err error) error {
	return fault.Permanent(ReasonTemplateFailed,
		"%s; run helm template --debug with the same values to see the output", withoutDump(err))
}

// withoutDump cuts an error where a YAML library starts to print the data.
func withoutDump(err error) string {
	message := err.Error()
	for _, start := range []string{"node contents:", "map[", "yaml.MapSlice", "[]interface", ", value:"} {
		message, _, _ = strings.Cut(message, start)
	}
	return strings.TrimRight(strings.Join(strings.Fields(message), " "), ": ")
}

func unmergeableValues(err error) error {
	message, _, _ := strings.Cut(err.Error(), ": ")
	if subchart, ok := strings.CutPrefix(message, "type mismatch on "); ok {
		return fault.Permanent(ReasonValuesInvalid,
			"the value %s is not a map, yet it holds the values of the subchart of that name; make it a map or remove it",
			subchart)
	}
	return fault.Permanent(ReasonValuesInvalid,
		"cannot merge the values with the chart's: %s; compare them with its values.yaml", message)
}

func outputTooLarge(limit int64) error {
	return fault.Permanent(ReasonLimitExceeded,
		"the chart renders to more than %s, far more than a release record holds; reduce its output or split it",
		fault.Bytes(limit))
}

// shorten keeps both ends of a long message: the place comes first and the
// cause last. It cuts between words, so that redaction still finds whole secrets.
func shorten(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	head, tail := message[:maxMessageBytes/2], message[len(message)-maxMessageBytes/2:]
	_, tail, _ = strings.Cut(tail, " ")
	return head[:strings.LastIndexByte(head, ' ')+1] + "… " + tail
}

// warningLog collects the warnings of one render. It is a slog.Handler because
// Helm reports its own only through the default logger.
type warningLog struct {
	messages []string
}

func (l *warningLog) add(message string) {
	message = shorten(message)
	if len(l.messages) < maxWarnings && !slices.Contains(l.messages, message) {
		l.messages = append(l.messages, message)
	}
}

// list is sorted, since Helm warns in the order of map iteration.
func (l *warningLog) list() []string { return slices.Sorted(slices.Values(l.messages)) }

func (l *warningLog) Handle(_ context.Context, record slog.Record) error {
	// Helm appends an offending value in parentheses.
	message, _, _ := strings.Cut(strings.TrimPrefix(record.Message, "warning: "), " (")
	record.Attrs(func(attr slog.Attr) bool {
		message += " " + attr.String()
		return true
	})
	l.add(message)
	return nil
}

func (l *warningLog) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}
func (l *warningLog) WithAttrs([]slog.Attr) slog.Handler { return l }
func (l *warningLog) WithGroup(string) slog.Handler      { return l }
