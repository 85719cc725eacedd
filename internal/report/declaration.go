package report

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Declaration is an object that declares a release, or a generator of such objects, whichever controller serves it.
type Declaration struct {
	// Summary is what its status said when it was read.
	kinds.Summary
	Reporter kinds.Reporter
	Object   client.Object
}

// NewDeclaration summarizes an object.
func NewDeclaration(kind kinds.Reporter, object client.Object) Declaration {
	return Declaration{kinds.Summarize(kind, object), kind, object}
}

// FrontEnds returns the kinds that declare one release.
func FrontEnds() (all []kinds.Reporter) {
	for _, api := range apis.All() {
		all = append(all, api.FrontEnd)
	}
	return all
}

// Declarations lists those of one kind. Unlike List, it fails if the cluster lacks the kind.
func (c *Cluster) Declarations(ctx context.Context, kind kinds.Reporter, only client.ListOption) (found []Declaration, _ error) {
	objects, err := listPages[client.Object](ctx, c.API, kind.Kind().NewList(), []client.ListOption{only})
	for _, object := range objects {
		found = append(found, NewDeclaration(kind, object))
	}
	return found, err
}

// Reference is how a command line names an object, as in helmchart/traefik.
func Reference(kind, name string) string { return strings.ToLower(kind) + "/" + name }

// Command returns the words of a pawl command about a declaration.
func Command(about kinds.Summary, verb string, more ...string) []string {
	return append([]string{"pawl", verb, Reference(about.Kind, about.Name), "-n", about.Namespace}, more...)
}

// Key names the declaration.
func (d Declaration) Key() manifest.Key {
	return manifest.Key{Kind: d.Kind, Namespace: d.Namespace, Name: d.Name}
}

// Release names what it declares.
func (d Declaration) Release() manifest.Release {
	return manifest.Release{Namespace: d.TargetNamespace, Name: d.ReleaseName}
}

// Records names the same by the namespace of its records.
func (d Declaration) Records() manifest.Release {
	return manifest.Release{Namespace: cmp.Or(d.StorageNamespace, d.TargetNamespace), Name: d.ReleaseName}
}

// Deleting reports whether its deletion has been asked for.
func (d Declaration) Deleting() bool { return d.Object.GetDeletionTimestamp() != nil }

// Condition returns a zero one if there is none. It goes by way of JSON, which is all that the kinds' conditions have in common.
func (d Declaration) Condition(conditionType string) metav1.Condition {
	var common struct {
		Status struct{ Conditions []metav1.Condition }
	}
	if release, isRelease := d.Object.(*v1alpha1.Release); isRelease {
		common.Status.Conditions = release.Status.Conditions
	} else if text, err := json.Marshal(d.Object); err != nil || json.Unmarshal(text, &common) != nil {
		return metav1.Condition{}
	}
	return ptr.Deref(meta.FindStatusCondition(common.Status.Conditions, conditionType), metav1.Condition{})
}

// Drift is the message of the Drifted condition, while that holds.
func (d Declaration) Drift() string {
	if !d.Drifted {
		return ""
	}
	return d.Condition(v1alpha1.ConditionDrifted).Message
}
