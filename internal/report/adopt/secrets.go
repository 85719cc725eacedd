package adopt

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// shortText is the length below which a value is inside a Secret by chance.
const shortText = 4

const secretWord = `(passw(or)?d|passphrase|[_.-](pass|pwd)\b|secret|token|credential|(api|access|private)[_.-]?key)`

var (
	secretKey = regexp.MustCompile(`(?i)passw(or)?d|passphrase|(pass|pwd?|.auth|.keys?|salt|dsn)$|secret|token|credential`)
	// referenceKey names a Secret or one of its keys, and so holds nothing secret.
	referenceKey = regexp.MustCompile(`(?i)^existing|(secrets?|account)(names?|refs?|keyref|keys)$|` +
		`^imagePullSecrets$|^topologyKeys?$|LabelKeys$`)
	secretText = regexp.MustCompile(`PRIVATE KEY-----|://[^/\s]*:[^/\s]+@|:\S+@\w+\(`)
	// secretSetting finds a secret's name inside a text: assigned to, as the name of a variable with a value, or as a flag.
	// A bare colon does not count, or the tag of an image such as external-secrets would.
	secretSetting = regexp.MustCompile(`(?i)` + secretWord + `[\w-]*(["']?\s*(=|:\s)|["']\s*:|["']?[\s,]+["']?value["']?\s*:)|` +
		`(^|\s)--?[\w.-]*` + secretWord + `(\s|$)`)
)

// rendered is what a revision's values led to.
type rendered struct {
	// text is the manifest and the hooks, with their Secrets decoded.
	text string
	// inSecrets are the values of those Secrets, and those that Pawl noted as having come from one.
	inSecrets []string
	redactor  *redact.Redactor
}

func readRendered(record *records.Record) (rendered, error) {
	read := rendered{text: record.Manifest, inSecrets: slices.Clone(record.Secrets), redactor: &redact.Redactor{}}
	for _, hook := range record.Hooks {
		read.text += "\n---\n" + hook.Manifest
	}
	revision, err := release.RevisionOf(nil, record)
	if err != nil { // The parser's words can quote a Secret.
		return read, errors.New("its manifest cannot be read, so its secret values cannot be told from the rest")
	}
	for _, object := range revision.Everything() {
		if manifest.KindOf(object) != manifest.Secret {
			continue
		}
		data, _ := manifest.Field(manifest.AsStored(object), "data").(map[string]any)
		for _, value := range data {
			encoded, _ := value.(string)
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			read.inSecrets = append(read.inSecrets, encoded, string(plain))
		}
	}
	for _, secret := range read.inSecrets {
		read.redactor.Add(secret)
	}
	read.text += "\n" + strings.Join(read.inSecrets, "\n")
	return read, nil
}

// isSecret errs towards yes. A list counts as a whole, since values merge only through maps.
func (r rendered) isSecret(key string, value any) bool {
	sensitive := looksSecret(key)
	switch value := value.(type) {
	case map[string]any:
		name, _ := value["name"].(string) // As in a list of environment variables.
		for childKey, child := range value {
			secretVariable := childKey == "value" && r.isSecret(name, child)
			if secretVariable || r.reveals(childKey) || r.isSecret(childKey, child) || (sensitive && r.isSecret(key, child)) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return r.isSecret(key, item) })
	case string:
		looksSo := sensitive || secretText.MatchString(value) || secretSetting.MatchString(value)
		return value != "" && (looksSo || r.reveals(value) || r.holds(value))
	case json.Number:
		return (sensitive && len(value) >= shortText) || r.holds(value.String()) || r.holds(printedAsFloat(value))
	}
	return false
}

func looksSecret(key string) bool {
	return secretKey.MatchString(key) && !referenceKey.MatchString(key)
}

// reveals reports whether a Secret's value is in a text.
func (r rendered) reveals(text string) bool { return r.redactor.Text(text) != text }

// holds reports whether a text is in a Secret's value, however it is quoted there.
func (r rendered) holds(text string) bool {
	if len(text) < shortText {
		return slices.Contains(r.inSecrets, text)
	}
	var wanted redact.Redactor
	wanted.Add(text)
	return slices.ContainsFunc(r.inSecrets, func(secret string) bool { return strings.Contains(secret, text) }) ||
		len(wanted.Occurring(r.inSecrets)) > 0
}
