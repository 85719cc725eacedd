// Package evidence reads what is wrong with an object: its health, its worst pod, their events and the end of the pod's log.
// The controller stores that when an operation fails, and `pawl why` reads the same while the object is still there.
package evidence

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// maxStoredBytes bounds the JSON that goes into a record's annotation.
	maxStoredBytes = 4 << 10
	maxEvents      = 8
	// timeout is for a node that does not answer.
	timeout = 5 * time.Second
)

// Collect returns the evidence to store of an object that made an operation fail. It never fails: what cannot be read is a gap.
//
// Whoever may read the records will see it, so Reader must have the release's own rights and no more.
func (s Source) Collect(ctx context.Context, blocker manifest.Key) *records.Evidence {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	object := s.Read(ctx, blocker)
	if object.Health == records.Terminating && blocker.RunsToCompletion() {
		// A TTL may be removing it already, which says less than how it ended.
		if state, detail := health.Completion(object.live); state == health.Failed {
			object.Health, object.Detail = records.Broken, detail
		}
	}
	found := s.Investigate(ctx, object)
	found.Events = slices.DeleteFunc(found.Events, func(e records.Event) bool { return e.Type != corev1.EventTypeWarning })
	shorten(&found)
	return &found
}

// Source is where evidence is read from.
type Source struct {
	Reader cluster.Reader
	// Checks judge the objects that are asked for, and not their children.
	Checks health.Checks
	// Secrets learns each Secret that is read.
	Secrets *redact.Redactor
	// NoLogs says why a log could show what Secrets does not know.
	NoLogs error
}

// quotingEvents are the reasons of the events that hold the output of a probe or of a lifecycle hook.
var quotingEvents = []string{"Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook"}

// Investigate follows an object's worst children down to a pod, and reads the events along the way. The result is redacted.
func (s Source) Investigate(ctx context.Context, object Object) records.Evidence {
	found := records.Evidence{Object: object.Key, Health: object.Health, Detail: object.Detail}
	uids, last := []types.UID{object.UID}, object
	for len(last.Children) > 0 {
		last = last.Children[0]
		uids = append(uids, last.UID)
	}
	if !object.Exists() && object.UID != "" {
		found.Gaps = append(found.Gaps, "it no longer exists, and neither does its log")
	}
	pod := asPod(last.live)
	if pod != nil {
		s.NoLogs = cmp.Or(s.learnSecretsOf(ctx, pod), s.NoLogs)
	}
	// The log comes last, since it may use up the time.
	events, err := s.events(ctx, cmp.Or(object.Namespace, corev1.NamespaceDefault), uids...)
	if err != nil {
		found.Gaps = append(found.Gaps, "cannot read the events: "+err.Error())
	}
	events = slices.DeleteFunc(events, func(event records.Event) bool {
		return isAboutGate(event) || (s.NoLogs != nil && slices.Contains(quotingEvents, event.Reason))
	})
	found.Events = events[max(0, len(events)-maxEvents):]
	if pod != nil {
		found.Pod = &last.ObjectHealth
		if found.Log, err = s.log(ctx, pod); err != nil {
			found.Gaps = append(found.Gaps, "no log is shown: "+err.Error())
		}
	}
	return Redact(found, s.Secrets)
}

// Redact returns a copy of evidence with the secrets hidden.
func Redact(found records.Evidence, secrets *redact.Redactor) records.Evidence {
	clean := records.Evidence{Object: RedactKey(found.Object, secrets), Health: found.Health, Detail: secrets.Error(found.Detail)}
	if pod := found.Pod; pod != nil {
		clean.Pod = &records.ObjectHealth{Key: RedactKey(pod.Key, secrets), Health: pod.Health, Detail: secrets.Error(pod.Detail)}
	}
	clean.Events = redactEvents(found.Events, secrets)
	if log := found.Log; log != nil {
		text := secrets.Text(strings.Join(log.Lines, "\n")) // A secret may span lines.
		clean.Log = &records.Log{Container: log.Container, Lines: strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")}
	}
	for _, gap := range found.Gaps {
		clean.Gaps = append(clean.Gaps, secrets.Error(gap))
	}
	return clean
}

// RedactKey hides the secrets in an object's names.
func RedactKey(key manifest.Key, secrets *redact.Redactor) manifest.Key {
	key.Namespace, key.Name = secrets.Text(key.Namespace), secrets.Text(key.Name)
	return key
}

// shorten cuts the longest texts until all fits. They must have been redacted, since half of a secret is not recognized.
func shorten(found *records.Evidence) {
	texts := []*string{&found.Detail}
	if found.Pod != nil {
		texts = append(texts, &found.Pod.Detail)
	}
	for i := range found.Events {
		event := &found.Events[i]
		texts = append(texts, &event.Reason, &event.Object, &event.Message)
	}
	for i := range found.Gaps {
		texts = append(texts, &found.Gaps[i])
	}
	if log := found.Log; log != nil {
		log.Lines = log.Lines[max(0, len(log.Lines)-logLines):]
		for i := range log.Lines {
			texts = append(texts, &log.Lines[i])
		}
	}
	const ellipsis = " [...]"
	for limit := maxStoredBytes; limit > 0 && storedSize(found) > maxStoredBytes; limit = limit * 3 / 4 {
		for _, text := range texts {
			if len(*text) > limit+len(ellipsis) {
				*text = strings.ToValidUTF8((*text)[:limit], "") + ellipsis
			}
		}
	}
}

func storedSize(found *records.Evidence) int {
	text, _ := json.Marshal(found) // It holds only plain values.
	return len(text)
}
