package cluster

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/internal/kube/manifest"
)

var unknownField = regexp.MustCompile(`unknown field ("(?:[^"\\]|\\.)*")`)

// wellFormed returns desired without what a client-side write ignores and a
// server-side apply refuses. A strict dry run has the API server name the unknown fields.
func (c *Client) wellFormed(ctx context.Context, desired *manifest.Object) (*manifest.Object, error) {
	mended := desired.DeepCopy()
	endpoint, err := c.endpoint(ctx, desired.GroupVersionKind(), desired.GetNamespace())
	if err != nil {
		return nil, err
	}
	_, err = endpoint.Create(ctx, desired, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	switch {
	case apierrors.IsBadRequest(err):
		for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
			if path, err := strconv.Unquote(match[1]); err == nil {
				removePath(mended.Object, path)
			}
		}
	case err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err):
		return nil, about("apply", manifest.KeyOf(desired), err)
	}
	dropRepeats(mended.Object)
	return mended, nil
}

// removePath removes a field that is named as in spec.containers[0].size. A key may itself hold dots.
func removePath(value any, path string) bool {
	switch value := value.(type) {
	case map[string]any:
		if _, found := value[path]; found {
			delete(value, path)
			return true
		}
		for key, child := range value {
			rest, below := strings.CutPrefix(path, key)
			if below && (rest[0] == '.' || rest[0] == '[') && removePath(child, strings.TrimPrefix(rest, ".")) {
				return true
			}
		}
	case []any:
		for i, child := range value {
			if rest, below := strings.CutPrefix(path, "["+strconv.Itoa(i)+"]"); below {
				return removePath(child, strings.TrimPrefix(rest, "."))
			}
		}
	}
	return false
}

// listKeys gives the fields that identify an entry in the lists of a pod in which Kubernetes allows repeats.
var listKeys = map[string][]string{
	"env": {"name"}, "imagePullSecrets": {"name"}, "hostAliases": {"ip"}, "ports": {"containerPort", "protocol"},
}

// dropRepeats leaves one of equal entries, with the effect that they have together on a container.
func dropRepeats(value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if list, isList := child.([]any); isList && listKeys[name] != nil {
				value[name] = oneOfEach(list, listKeys[name])
			}
			dropRepeats(value[name])
		}
	case []any:
		for _, child := range value {
			dropRepeats(child)
		}
	}
}

// oneOfEach puts the last of equal entries in the place of the first, since a variable must come before those that refer to it.
func oneOfEach(list []any, keys []string) []any {
	places, kept := map[string]int{}, []any{}
	for _, item := range list {
		fields, _ := item.(map[string]any)
		if fields[keys[0]] == nil {
			return list // It is some other list of the same name.
		}
		var identity string
		for _, key := range keys {
			if value := fields[key]; value != nil && (key != "protocol" || value != "TCP") {
				identity += fmt.Sprint(value, "/")
			}
		}
		if place, repeated := places[identity]; repeated {
			if earlier, isAlias := kept[place].(map[string]any)["hostnames"].([]any); isAlias {
				later, _ := fields["hostnames"].([]any)
				fields["hostnames"] = slices.Concat(earlier, later)
			}
			if earlier, isText := kept[place].(map[string]any)["value"].(string); isText && fields["value"] != nil {
				fields["value"] = strings.ReplaceAll(fmt.Sprint(fields["value"]), fmt.Sprintf("$(%s)", fields["name"]), earlier)
			}
			if value, _ := fields["value"].(string); !strings.Contains(value, "$(") {
				kept[place] = item
				continue
			}
			kept[place] = nil // This one refers to others, so it stays behind them.
		}
		places[identity], kept = len(kept), append(kept, item)
	}
	return slices.DeleteFunc(kept, func(item any) bool { return item == nil })
}
