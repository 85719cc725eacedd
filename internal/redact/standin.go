package redact

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"pawl.dev/pawl/internal/kube/manifest"
)

// separators stay inside a stand-in, so that a chart can still split it or parse it as a URL.
const separators = ":/@.,=-_;|&?"

// leaf is one scalar in a tree of chart values.
type leaf struct{ path, text string }

// mapLeaves copies a tree of values, passing each scalar through replace.
func mapLeaves(tree any, path string, replace func(leaf, any) any) any {
	switch value := tree.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, child := range value {
			fields[name] = mapLeaves(child, path+strconv.Quote(name), replace)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, child := range value {
			items[i] = mapLeaves(child, path+"["+strconv.Itoa(i)+"]", replace)
		}
		return items
	}
	return replace(leaf{path, fmt.Sprint(tree)}, tree)
}

// WithStandIns returns values with another text or number in place of each that came from a Secret, and whether there was one.
func (r *Redactor) WithStandIns(values map[string]any) (map[string]any, bool) {
	return r.replaceValues(values, func(value any) any {
		switch value := value.(type) {
		case string:
			return standIn(value)
		case int64:
			// The largest will do for one that overflows.
			other, _ := strconv.ParseInt(otherDigits(strconv.FormatInt(value, 10)), 10, 64)
			return other
		case float64:
			other, _ := strconv.ParseFloat(otherDigits(strconv.FormatFloat(value, 'f', -1, 64)), 64)
			return other
		}
		return value
	})
}

// WithSwitchesFlipped returns values with each boolean that came from a Secret negated, and whether there was one.
func (r *Redactor) WithSwitchesFlipped(values map[string]any) (map[string]any, bool) {
	return r.replaceValues(values, func(value any) any {
		if on, isSwitch := value.(bool); isSwitch {
			return !on
		}
		return value
	})
}

func (r *Redactor) replaceValues(values map[string]any, replace func(any) any) (_ map[string]any, changed bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.values) == 0 {
		return values, false
	}
	replaced := mapLeaves(values, "", func(at leaf, value any) any {
		if !r.values[at] {
			return value
		}
		other := replace(value)
		changed = changed || other != value
		return other
	})
	return replaced.(map[string]any), changed
}

// ObjectWithStandIns returns a Secret, or a list of them, with other data, and whether it had any. The rest is shared.
func ObjectWithStandIns(object map[string]any) (_ map[string]any, changed bool) {
	replaced := maps.Clone(object)
	switch object["kind"] {
	case "SecretList":
		items, _ := object["items"].([]any)
		others := make([]any, len(items))
		for i, item := range items {
			secret, _ := item.(map[string]any)
			other, hadData := ObjectWithStandIns(secret)
			others[i], changed = other, changed || hadData
		}
		replaced["items"] = others
	case "Secret":
		data, _ := object["data"].(map[string]any)
		others := make(map[string]any, len(data))
		for name, value := range data {
			encoded, _ := value.(string)
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			others[name] = base64.StdEncoding.EncodeToString([]byte(standIn(string(plain))))
		}
		if changed = len(data) > 0; changed {
			replaced["data"] = others
		}
		if copied := manifest.Annotation(&manifest.Object{Object: object}, corev1.LastAppliedConfigAnnotation); copied != "" {
			replaced["metadata"] = runtime.DeepCopyJSONValue(object["metadata"])
			manifest.SetAnnotation(&manifest.Object{Object: replaced}, corev1.LastAppliedConfigAnnotation, standIn(copied))
		}
	}
	return replaced, changed
}

// standIn returns a text that differs from secret in each letter and digit, at both ends, and in length unless it is a number.
// It keeps the shape that charts rely on: words, lines, separators and base64.
func standIn(secret string) string {
	if plain, err := base64.StdEncoding.DecodeString(secret); err == nil && len(plain) >= shortSecret && isText(plain) {
		return base64.StdEncoding.EncodeToString([]byte(standIn(string(plain))))
	}
	core := strings.TrimSpace(secret)
	if strings.Trim(core, "0123456789") == "" {
		return otherDigits(secret)
	}
	var other strings.Builder
	for i, character := range core {
		switch inside := i > 0 && i < len(core)-1; {
		case character >= 'a' && character <= 'z':
			character = 'a' + (character-'a'+13)%26
		case character >= 'A' && character <= 'Z':
			character = 'A' + (character-'A'+13)%26
		case character >= '0' && character <= '9':
			character = otherDigit(character)
		case !inside || (!unicode.IsSpace(character) && !strings.ContainsRune(separators, character)):
			character = 'q'
		}
		other.WriteRune(character)
	}
	// The last character is doubled, which keeps a final port a number.
	longer := other.String() + other.String()[other.Len()-1:]
	return strings.Replace(secret, core, longer, 1)
}

func isText(data []byte) bool {
	return utf8.Valid(data) && !strings.ContainsFunc(string(data), func(r rune) bool {
		return !unicode.IsPrint(r) && !unicode.IsSpace(r)
	})
}

// otherDigit is never 0, which would shorten a number or make it false.
func otherDigit(digit rune) rune { return '1' + (digit-'0')%9 }

func otherDigits(number string) string {
	return strings.Map(func(character rune) rune {
		if character >= '0' && character <= '9' {
			return otherDigit(character)
		}
		return character
	}, number)
}
