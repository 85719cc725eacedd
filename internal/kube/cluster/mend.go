package cluster

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/manifest"
)

var unknownField = regexp.MustCompile(`unknown field ("(?:[^"\\]|\\.)*")`)

// mend removes from desired what caused a refusal, if a client-side write would have ignored that: the nulls that
// a custom resource's schema does not allow, and unknown fields. It reports whether it has removed any.
func (c *Client) mend(ctx context.Context, desired *manifest.Object, refusal error, o ApplyOptions) (mended bool, err error) {
	for _, cause := range causesOf(refusal) {
		mended = removeField(desired.Object, cause.Field, func(value any) bool { return value == nil }) || mended
	}
	if mended || !isMalformed(refusal) {
		return mended, nil
	}
	// The field manager stops at its first complaint, and has no names for atomic lists' items. The decoder lists all.
	_, err = c.create(ctx, desired, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	if IsUnauthorized(err) || (err != nil && !IsRace(err) && !IsRejected(err) && !IsObstructed(err)) {
		return false, err
	}
	if !isUndecodable(err) {
		return false, nil
	}
	var unknown []string
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		var value any
		path, _ := strconv.Unquote(match[1])
		if removeField(desired.Object, path, func(found any) bool { value = found; return true }) {
			if mended = true; value != nil {
				unknown = append(unknown, path)
			}
		}
	}
	if unknown == nil || o.OnUnknown == nil {
		return mended, nil
	}
	return true, o.OnUnknown(ctx, desired, unknown)
}

// removeField removes a field that is named as in spec.containers[0].size, if its value matches. A key may itself hold dots.
func removeField(tree any, path string, matches func(value any) bool) bool {
	switch tree := tree.(type) {
	case map[string]any:
		if value, found := tree[path]; found && matches(value) {
			delete(tree, path)
			return true
		}
		for key, child := range tree {
			rest, _ := strings.CutPrefix(path, key)
			below := len(rest) < len(path) && (strings.HasPrefix(rest, ".") || strings.HasPrefix(rest, "["))
			if below && removeField(child, strings.TrimPrefix(rest, "."), matches) {
				return true
			}
		}
	case []any:
		for i, child := range tree {
			if rest, below := strings.CutPrefix(path, "["+strconv.Itoa(i)+"]"); below {
				return removeField(child, strings.TrimPrefix(rest, "."), matches)
			}
		}
	}
	return false
}
