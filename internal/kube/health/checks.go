package health

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/expression"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Checks are a declaration's own rules, each of which replaces the built-in reading of a kind. The zero value has none.
type Checks struct {
	// byKind has an empty Kind for the rule of a whole group.
	byKind map[schema.GroupKind]clauses
	// Err tells of the first rule that is invalid. The objects of such a rule are never ready.
	Err error
}

// clauses are a rule's expressions in the order in which they are tried. An invalid rule has none.
type clauses []clause

type clause struct {
	// field names the expression as the user wrote it.
	field     string
	condition *expression.Condition
	means     State
}

// Compile reads the rules that are declared in field.
func Compile(field string, declared []v1alpha1.HealthCheck) Checks {
	checks := Checks{byKind: map[schema.GroupKind]clauses{}}
	for i, rule := range declared {
		name := fmt.Sprintf("%s[%d]", field, i)
		compiled, err := compile(name, rule)
		version, malformed := schema.ParseGroupVersion(rule.APIVersion)
		kind := schema.GroupKind{Group: version.Group, Kind: rule.Kind}
		if _, taken := checks.byKind[kind]; taken {
			compiled, err = nil, fmt.Errorf("%s is for the same group and kind as an earlier entry; remove one of them", name)
		}
		// A group alone would be read as a version of the core group, and so the rule would never apply.
		if malformed != nil || strings.Contains(version.Version, ".") {
			compiled, err = nil, fmt.Errorf("correct %s.apiVersion: it takes a group and a version, as in cert-manager.io/v1", name)
		}
		checks.byKind[kind], checks.Err = compiled, cmp.Or(checks.Err, err)
	}
	return checks
}

func compile(name string, rule v1alpha1.HealthCheck) (compiled clauses, _ error) {
	if rule.Current == "" {
		return nil, errors.New("set " + name + ".current")
	}
	for _, part := range []struct {
		field, text string
		means       State
	}{{"inProgress", rule.InProgress, Progressing}, {"failed", rule.Failed, Failed}, {"current", rule.Current, Healthy}} {
		if part.text == "" {
			continue
		}
		condition, err := expression.Compile(part.text)
		if err != nil {
			return nil, fmt.Errorf("correct %s.%s: %w", name, part.field, err)
		}
		compiled = append(compiled, clause{name + "." + part.field, condition, part.means})
	}
	return compiled, nil
}

func (c Checks) find(kind schema.GroupKind) (clauses, bool) {
	found, exists := c.byKind[kind]
	if !exists {
		found, exists = c.byKind[schema.GroupKind{Group: kind.Group}]
	}
	return found, exists
}

// Cover reports whether there is a rule for a kind.
func (c Checks) Cover(kind schema.GroupKind) bool {
	_, exists := c.find(kind)
	return exists
}

// Of is the package's Of, except for an object that has a rule and is not being deleted.
func (c Checks) Of(live *manifest.Object) (State, string) {
	if live != nil && live.GetDeletionTimestamp() == nil {
		if found, exists := c.find(manifest.KindOf(live)); exists {
			return found.judge(live)
		}
	}
	return Of(live)
}

// judge takes an error to mean that the object is not ready, since a new one lacks the status that a rule reads.
func (c clauses) judge(live *manifest.Object) (State, string) {
	if len(c) == 0 {
		return Progressing, "its health rule is invalid"
	}
	observed, isNumber := manifest.Field(live, "status", "observedGeneration").(int64)
	if generation := live.GetGeneration(); isNumber && generation != 0 && observed != generation {
		return Progressing, unobserved
	}
	for _, clause := range c {
		switch holds, err := clause.condition.Eval(live.Object); {
		case err != nil:
			return Progressing, fmt.Sprintf("%s cannot be evaluated: %s", clause.field, err)
		case holds && clause.means == Healthy:
			return Healthy, ""
		case holds:
			return clause.means, clause.field + " is true"
		}
	}
	return Progressing, c[len(c)-1].field + " is false"
}
