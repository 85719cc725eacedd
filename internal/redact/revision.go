package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Revision is a render whose text people may be shown.
type Revision struct {
	Output
	Trace Trace
	// Sources returns the chart's own text and its values. Where the trace cannot tell, a name
	// or a key is shown only if it is made of their words. If it is nil, all of them are.
	Sources func() []string
}

// traced is one object of a revision, or its notes.
type traced struct {
	content any
	secret  map[line][]Span
	// doubtful lines are hidden unless another revision shows that they need not be.
	doubtful map[line]bool
}

// AddRevision registers what depends on a secret in a revision, and the Secrets among its objects.
func (r *Redactor) AddRevision(revision Revision) {
	for _, object := range revision.Objects {
		r.AddObject(object.Object)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	contents := map[string][]any{notes: {revision.Notes}}
	for _, object := range revision.Objects {
		contents[identity(object)] = append(contents[identity(object)], manifest.AsStored(object).Object)
	}
	words := sync.OnceValue(func() vocabulary { return r.vocabularyOf(revision.Sources) })
	if r.searches, r.masks = nil, nil; r.objects == nil {
		r.objects, r.derived = map[string][]traced{}, map[string]bool{}
	}
	for object, namesakes := range contents {
		findings := revision.Trace.Objects[object]
		lost := revision.Trace.Failed || !findings.allIn(namesakes)
		for _, content := range namesakes {
			next := traced{content: content}
			if lost || len(findings) > 0 {
				next = r.trace(content, findings, lost, words)
			}
			r.objects[object] = append(r.objects[object], next)
		}
	}
}

// allIn is false if the objects no longer read as they did when they were traced.
func (f Findings) allIn(contents []any) bool {
	if len(f) == 0 {
		return true
	}
	found := map[string]bool{}
	for _, content := range contents {
		eachLine(content, "", func(next line) {
			digest := next.digest()
			if spans, has := f[digest]; has && within(spans, next.text) {
				found[digest] = true
			}
		})
	}
	return len(found) == len(f)
}

func within(spans []Span, text string) bool {
	reached := 0
	for _, span := range spans {
		if span[0] < reached || span[1] < span[0] || span[1] > len(text) {
			return false
		}
		reached = span[1]
	}
	return true
}

// trace sorts the lines of an object, and learns those that a message may quote.
func (r *Redactor) trace(content any, findings Findings, lost bool, words func() vocabulary) traced {
	sorted := traced{content: content, secret: map[line][]Span{}, doubtful: map[line]bool{}}
	eachLine(content, "", func(next line) {
		var spans []Span
		found := lost
		if !lost {
			spans, found = findings[next.digest()]
		}
		switch isName := next.ofName() || next.ofKeys(); {
		case !found || next.ofType():
		case len(spans) > 0:
			sorted.secret[next] = spans
			for _, piece := range pieces(next.text, spans) {
				if !printedSwitch.MatchString(piece) || len(piece) >= wholeWordSecret {
					r.derived[piece] = r.derived[piece] || isName
				}
			}
		case !isName:
			sorted.doubtful[next] = true
			if text := strings.TrimSpace(next.text); len(text) >= wholeWordSecret && !r.derived[text] && !words().has(text) {
				r.derived[text] = false
			}
		case !isSchemaField(next) && !words().has(next.text):
			sorted.doubtful[next], r.derived[next.text] = true, true
		}
	})
	return sorted
}

var (
	fieldName = regexp.MustCompile(`^[a-z][A-Za-z]*$`)
	freeMap   = regexp.MustCompile(`(?i)(data|labels|annotations|selector)"` + keysStep + `$`)
)

// isSchemaField tells the keys that Kubernetes defines, as far as their looks do.
func isSchemaField(key line) bool {
	inStruct := key.place == `"metadata"`+keysStep || !freeMap.MatchString(string(key.place))
	return key.ofKeys() && fieldName.MatchString(key.text) && inStruct
}

// vocabulary holds words that are no secret. A nil one holds all.
type vocabulary map[string]bool

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !inWord(r) })
}

func (r *Redactor) vocabularyOf(sources func() []string) vocabulary {
	if sources == nil {
		return nil
	}
	words := vocabulary{}
	learn := func(text string) {
		for _, word := range wordsOf(text) {
			words[word] = true
		}
	}
	for _, text := range sources() {
		if _, isSecret := r.secrets[text]; !isSecret {
			learn(text)
		}
	}
	for text := range r.public {
		learn(text)
	}
	return words
}

func (v vocabulary) has(text string) bool {
	return v == nil || !slices.ContainsFunc(wordsOf(text), func(word string) bool { return !v[word] })
}
