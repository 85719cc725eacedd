package redact

import (
	"encoding/base64"
	"strings"

	"pawl.dev/pawl/internal/kube/manifest"
)

// shortNumber is the length up to which a number is everywhere, so that to hide it by its text would give it away.
const shortNumber = 3

// manyVersions is more than one object has in a history.
const manyVersions = 16

// mask hides the secrets in any version of one object, going by what each revision says of it.
type mask struct {
	secret map[line][]Span
	public map[line]bool
	// doubtful lines, and any other at a guarded place, are hidden unless they are public.
	doubtful map[line]bool
	guarded  map[place]bool
	// copied holds the secret lines wherever they are, since the API server derives one field from another.
	copied   map[string]bool
	patterns []pattern
}

// Object returns a copy of an object's content, with what mark makes of each secret in place of it.
// The object may be a rendered or a live one, and must be as the API server stores it.
func (r *Redactor) Object(object *manifest.Object, mark func(hidden string) string) map[string]any {
	return r.hideIn(identity(object), object.Object, mark).(map[string]any)
}

// Notes returns the notes of a revision that has been added, with Mark in place of each secret.
func (r *Redactor) Notes(text string) string { return r.hideIn(notes, text, plainMark).(string) }

func (r *Redactor) hideIn(object string, content any, mark func(string) string) any {
	m := r.maskFor(object, content)
	isSecret := strings.HasPrefix(object, manifest.Secret.Kind+"/")
	return rewrite(content, "", func(at place, text string, scalar any) string {
		if isSecret && at.ofData() {
			return mark(text)
		}
		_, isText := scalar.(string)
		_, isSwitch := scalar.(bool)
		return m.cover(at, text, isText || (!isSwitch && len(text) > shortNumber)).apply(text, mark)
	})
}

func (r *Redactor) maskFor(object string, content any) *mask {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	m := r.maskOfVersions(object)
	// Few secrets are in any one object, and one search of all its text finds those.
	var all strings.Builder
	rewrite(content, "", func(_ place, text string, _ any) string {
		all.WriteString(text + "\n" + decoded(text) + "\n")
		return text
	})
	m.patterns = r.patternsIn(all.String(), anyText)
	return &m
}

// maskOfVersions has no patterns. It is kept for a name that many namespaces have, since each of them needs it.
func (r *Redactor) maskOfVersions(object string) mask {
	if known, found := r.masks[object]; found {
		return known
	}
	m := mask{
		secret: map[line][]Span{}, public: map[line]bool{}, doubtful: map[line]bool{}, guarded: map[place]bool{},
		copied: map[string]bool{},
	}
	for _, version := range r.objects[object] {
		eachLine(version.content, "", func(next line) {
			switch spans := version.secret[next]; {
			case spans != nil:
				m.secret[next], m.guarded[next.place], m.copied[next.text] = append(m.secret[next], spans...), true, true
			case version.doubtful[next]:
				m.doubtful[next], m.copied[next.text] = true, true
				m.guarded[next.place] = m.guarded[next.place] || !next.ofKeys()
			default:
				m.public[next] = true
			}
		})
	}
	if len(r.objects[object]) > manyVersions {
		if r.masks == nil {
			r.masks = map[string]mask{}
		}
		r.masks[object] = m
	}
	return m
}

func decoded(text string) string {
	plain, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(plain)
}

func (m *mask) cover(at place, text string, matchable bool) cover {
	hidden, offset, isPublic := make(cover, len(text)), 0, true
	for _, next := range linesOf(at, text) {
		spans := m.secret[next]
		if spans == nil && !m.public[next] && (m.doubtful[next] || m.guarded[at] || (m.copied[next.text] && !at.ofKeys())) {
			spans = []Span{{0, len(next.text)}}
		}
		for _, span := range spans {
			hidden.hide(offset+span[0], offset+span[1])
		}
		offset, isPublic = offset+len(next.text)+1, isPublic && m.public[next]
	}
	if !matchable {
		return hidden
	}
	plain := decoded(text)
	for _, next := range m.patterns {
		// In a text that is known not to depend on them, these are a coincidence.
		if isPublic && (next.origin == derived || (next.origin == input && len(next.text) < wholeWordSecret)) {
			continue
		}
		next.hide(hidden, text)
		if next.text == text || next.isIn(plain) {
			hidden.hide(0, len(text))
		}
	}
	return hidden
}
