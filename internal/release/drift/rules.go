package drift

import (
	"cmp"
	"fmt"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/remedy"
)

// Rules are a declaration's options, ready to use.
type Rules struct {
	options   v1alpha1.Drift
	selectors []render.Selector
}

// Compile checks the options. Its error names the rule to correct.
func Compile(options v1alpha1.Drift) (*Rules, error) {
	rules := &Rules{options: options}
	for i, rule := range options.Ignore {
		selector, err := render.NewSelector(render.Target(*cmp.Or(rule.Target, &v1alpha1.PatchTarget{})))
		if err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", remedy.CorrectDriftRule, i, err)
		}
		rules.selectors = append(rules.selectors, selector)
	}
	return rules, nil
}

// Scope says what counts as drift in one object.
type Scope struct {
	// Exempt leaves the object out altogether.
	Exempt       bool
	MayBeMissing bool
	Strict       bool

	ignored []Pointer
	allowed []string
}

// For returns the scope of a manifest object that has been given its namespace.
func (r *Rules) For(object *manifest.Object) Scope {
	kind := manifest.KindOf(object)
	restart := manifest.Text(object, "spec", "restartPolicy")
	scope := Scope{
		// A Job may be gone because it has finished, and writing to one can run its pods again.
		Exempt:       kind == manifest.Job,
		MayBeMissing: kind == manifest.Pod && (restart == "Never" || restart == "OnFailure"),
		Strict:       r.options.Strict, allowed: r.options.AllowManagers,
	}
	for i, rule := range r.options.Ignore {
		if !r.selectors[i].Matches(object) {
			continue
		}
		scope.Exempt = scope.Exempt || (len(rule.Paths) == 0 && !rule.Missing)
		scope.MayBeMissing = scope.MayBeMissing || rule.Missing
		for _, path := range rule.Paths {
			pointer := parsePointer(path)
			if kind == manifest.Secret && len(pointer) > 0 && pointer[0] == "stringData" {
				pointer[0] = "data"
			}
			scope.ignored = append(scope.ignored, pointer)
		}
	}
	return scope
}

// WithoutReplicas leaves the count of replicas to an autoscaler.
func (s Scope) WithoutReplicas() Scope {
	s.ignored = append([]Pointer{{"spec", "replicas"}}, s.ignored...)
	return s
}

// filledIn lists the fields of a declared object that others are meant to fill in.
func filledIn(declared, live *manifest.Object) []Pointer {
	pointers := []Pointer{{"status"}}
	var bundles []Pointer
	switch key := manifest.KeyOf(declared); {
	case key.Group == "rbac.authorization.k8s.io" && declared.Object["aggregationRule"] != nil:
		pointers = append(pointers, Pointer{"rules"})
	case key.Group == "apiregistration.k8s.io":
		bundles = []Pointer{{"spec", "caBundle"}}
	case key.GroupKind() == manifest.CRD:
		bundles = []Pointer{{"spec", "conversion", "webhook", "clientConfig", "caBundle"}}
	case key.Group == "admissionregistration.k8s.io":
		theirs, _ := live.Object["webhooks"].([]any)
		for i, webhook := range manifest.Items(declared, "webhooks") {
			if bundle := (Pointer{"clientConfig", "caBundle"}); bundle.in(twinOf(webhook.Object, i, theirs)) != nil {
				pointers = append(pointers, append(Pointer{"webhooks", fmt.Sprint(i)}, bundle...))
			}
		}
	}
	for _, bundle := range bundles {
		if bundle.in(live.Object) != nil {
			pointers = append(pointers, bundle)
		}
	}
	return pointers
}
