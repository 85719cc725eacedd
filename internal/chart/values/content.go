package values

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,data:[^,\s]*,iv:`)
	lfsPointer = regexp.MustCompile(`version https://git-lfs\S*\s+oid sha256:[0-9a-f]{64}\s+size \d`)
)

// maxExactInteger is the largest integer that no other is rounded to in a float64.
const maxExactInteger = 1<<53 - 1

// HasCiphertext reports whether text holds a value that SOPS has encrypted.
func HasCiphertext(text string) bool { return ciphertext.MatchString(text) }

// BytesHaveCiphertext is HasCiphertext for a text that is too large to copy.
func BytesHaveCiphertext(text []byte) bool { return ciphertext.Match(text) }

// HasLFSPointer reports whether text holds what Git LFS commits in place of a file.
func HasLFSPointer(text string) bool { return lfsPointer.MatchString(text) }

// Encrypted returns the path of a value that SOPS has encrypted, or "". It passes over whole
// encrypted documents, as objects or as text, which a chart may hand to something that decrypts them.
func Encrypted(values Values) string {
	return Find(values, IsEncryptedObject, func(value any) bool {
		text, _ := value.(string)
		return strings.HasPrefix(text, "ENC[") && HasCiphertext(text)
	})
}

// IsEncryptedObject reports whether fields are a custom resource with the metadata that its operator needs to decrypt it.
func IsEncryptedObject(fields Values) bool {
	apiVersion, _ := fields["apiVersion"].(string)
	group, _, _ := strings.Cut(apiVersion, "/")
	return fields["sops"] != nil && strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// Inexact returns the path of a number that may have lost digits, since Helm reads each as a float64, or "".
func Inexact(values Values) string {
	return Find(values, nil, func(value any) bool {
		number, _ := value.(float64)
		return math.Abs(number) > maxExactInteger
	})
}

// Find returns the first, in alphabetical order, of the paths whose scalar matches, or "". skip, if set, leaves out maps.
func Find(values Values, skip func(Values) bool, matches func(scalar any) bool) string {
	var found []string
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case Values:
			if skip != nil && skip(value) {
				return
			}
			for key, child := range value {
				visit(path+"."+key, child)
			}
		case []any:
			for i, child := range value {
				visit(path+"["+strconv.Itoa(i)+"]", child)
			}
		default:
			if matches(value) {
				found = append(found, path[1:])
			}
		}
	}
	if visit("", values); len(found) == 0 {
		return ""
	}
	// SOPS's own checksum is encrypted too, and tells less than a value's name.
	slices.Sort(found)
	return found[max(0, slices.IndexFunc(found, func(path string) bool { return !strings.HasPrefix(path, "sops.") }))]
}
