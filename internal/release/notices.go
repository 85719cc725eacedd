package release

import (
	"fmt"
	"log/slog"
	"strings"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/remedy"
)

// maxMessageBytes keeps the start and the end of a message, which hold its cause and its remedy.
const maxMessageBytes = 1000

// Notices collects what a pass has to tell people, and keeps secrets out of it.
type Notices struct {
	Secrets redact.Redactor
	Events  []Event
	Ended   []Ended
	Log     *slog.Logger
	// Vocabulary is the declaration's.
	Vocabulary remedy.Vocabulary
}

// Printable makes text fit to show: in the declaration's terms, without secrets, and not too long.
func (n *Notices) Printable(text string) string {
	text = n.Secrets.Text(n.Vocabulary.Reword(text))
	if len(text) > maxMessageBytes {
		const half = maxMessageBytes/2 - 5
		text = text[:half] + " [...] " + text[len(text)-half:]
	}
	return strings.ToValidUTF8(text, "")
}

// Announce adds an event.
func (n *Notices) Announce(reason fault.Reason, format string, args ...any) {
	n.Events = append(n.Events, Event{Reason: reason, Message: n.Printable(fmt.Sprintf(format, args...))})
}

// Warn adds an event that is a warning.
func (n *Notices) Warn(reason fault.Reason, format string, args ...any) {
	n.Announce(reason, format, args...)
	n.Events[len(n.Events)-1].Warning = true
}
