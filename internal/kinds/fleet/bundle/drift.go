package bundle

import (
	"regexp"
	"strings"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
)

var jsonPointer = regexp.MustCompile(`^(/([^~/]|~[01])*)+$`)

func driftOf(o options) v1alpha1.Drift {
	var drift v1alpha1.Drift
	if o.CorrectDrift != nil && o.CorrectDrift.Enabled {
		drift.Mode = v1alpha1.DriftCorrect
	}
	for _, patch := range o.Diff.ComparePatches {
		// What is left out was reported when the file was read.
		drift.Ignore = append(drift.Ignore, ignoreRules(patch, place{}, new(problems))...)
	}
	return drift
}

// ignoreRules translates an entry, and warns of the parts that cannot be.
func ignoreRules(p fleetv1.ComparePatch, at place, warnings *problems) []v1alpha1.DriftIgnore {
	if p.Kind == "" {
		warnings.add(at.that("matches nothing without a kind; add one"))
		return nil
	}
	var rules []v1alpha1.DriftIgnore
	var paths []string
	hide := func(pointer string, at place) {
		if jsonPointer.MatchString(pointer) {
			paths = append(paths, pointer)
		} else {
			warnings.add(at.that("hides nothing: write it like /spec/replicas, with ~1 for a slash in a key and ~0 for a tilde"))
		}
	}
	for i, pointer := range p.JSONPointers {
		hide(pointer, at.key("jsonPointers").item(i))
	}
	for i, operation := range p.Operations {
		switch step := at.key("operations").item(i); operation.Op {
		case "remove", "replace", "add":
			hide(operation.Path, step.key("path"))
		case "ignore":
			if _, err := regexp.Compile(p.Name); err != nil {
				warnings.add(at.key("name").that("ignores nothing: %v", err))
			} else if p.Name == "" {
				rules = append(rules, v1alpha1.DriftIgnore{Target: targetOf(p.ObjectMatch, ""), Missing: true})
			} else {
				rules = append(rules, v1alpha1.DriftIgnore{Target: targetOf(p.ObjectMatch, ".*(?:"+p.Name+").*"), Missing: true})
			}
		default:
			warnings.add(step.key("op").unsupported("%q is not supported and hides nothing; use remove or ignore", operation.Op))
		}
	}
	if len(paths) > 0 {
		rules = append(rules, v1alpha1.DriftIgnore{Target: targetOf(p.ObjectMatch, regexp.QuoteMeta(p.Name)), Paths: paths})
	}
	return rules
}

func targetOf(i fleetv1.ObjectMatch, namePattern string) *v1alpha1.PatchTarget {
	target := &v1alpha1.PatchTarget{Kind: i.Kind, Namespace: i.Namespace, Name: namePattern}
	if group, _, grouped := strings.Cut(i.APIVersion, "/"); grouped {
		target.Group = group
	}
	return target
}
