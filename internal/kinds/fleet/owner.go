package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/remedy"
)

const (
	defaultInterval = 15 * time.Second
	minInterval     = time.Second
)

// OwnerKind is a kind that declares bundles.
type OwnerKind struct {
	crd       optionalKind
	NewObject func() client.Object
	NewList   func() client.ObjectList
	// Polling is the type of the condition that tells of a failed poll.
	Polling string
	// Source is what is polled, in words.
	Source string

	fleetsFinalizer string
	// updating is the state until the source has been read.
	updating string
	advice   remedy.Vocabulary
	// retirement makes Fleet's agent pass over one of its BundleDeployments.
	retirement string
}

// OwnerKinds lists them.
var OwnerKinds = []*OwnerKind{gitRepos, helmOps}

// GroupVersionKind names the kind.
func (k *OwnerKind) GroupVersionKind() schema.GroupVersionKind {
	return fleetv1.GroupVersion.WithKind(k.crd.name)
}

func (k *OwnerKind) String() string { return k.crd.name }

// Owner is a GitRepo or a HelmOp, in the terms that they share.
type Owner struct {
	// ObjectMeta is that of Object.
	*metav1.ObjectMeta
	Object client.Object
	Kind   *OwnerKind
	Paused bool
	Status Status

	particulars
	keepResources   bool
	polls           bool
	pollingInterval string
	// Owners with the same address and ref read the same thing.
	address string
	ref     v1alpha1.GitRef
}

// Status is an Owner's.
type Status struct {
	fleetv1.BundlesStatus
	Revision
	ObservedGeneration int64
}

// Condition returns the zero value for one that is absent.
func (s Status) Condition(conditionType string) fleetv1.Condition {
	return conditionOf(s.Conditions, conditionType)
}

// Revision is what a source was resolved to: a GitRepo's commit, or a HelmOp's version. An archive has neither.
type Revision struct {
	Commit  string `json:"commit,omitempty"`
	Version string `json:"version,omitempty"`
}

// particulars are where the kinds differ.
type particulars interface {
	// breach says why the spec is refused once it has its defaults, or returns nil.
	breach(rules) error
	// lacksDefaults reports whether the rules would still change the spec.
	lacksDefaults(rules) bool
	// takeDefaults reports whether the pass may go on with them. If not, another follows.
	takeDefaults(context.Context, *service, rules) (bool, error)
	// unsupported names the fields that have no effect, beyond the warnings of the bundles.
	unsupported() []string
	// secrets names those that the spec refers to.
	secrets() []string
	// namedReleases are those that the spec tells of without the source.
	namedReleases() []client.ObjectKey

	// resolve returns what the source named after since. If it is hurried, it does not wait for the source's backoff.
	resolve(ctx context.Context, s *service, since time.Time, hurried bool) (Revision, error)
	// gather reads the source and the Secrets.
	gather(ctx context.Context, s *service, at pin) (inputs, error)

	// statusChange returns the object's own status as it is, and as it is to be.
	statusChange(to Status) (before, after any)
}

// OwnerOf returns nil for an object of another kind. The result shares its memory.
func OwnerOf(object client.Object) *Owner {
	switch object := object.(type) {
	case *fleetv1.GitRepo:
		return gitRepo{object}.owner()
	case *fleetv1.HelmOp:
		return helmOp{object}.owner()
	}
	return nil
}

// Ref is how generated objects name the owner.
func (o *Owner) Ref() bundle.OwnerRef { return bundle.OwnerRef{Kind: o.Kind.String(), Name: o.Name} }

func (o *Owner) key() client.ObjectKey { return client.ObjectKeyFromObject(o.Object) }

func (o *Owner) interval() time.Duration {
	interval, _ := time.ParseDuration(o.pollingInterval)
	return max(cmp.Or(interval, defaultInterval), minInterval)
}

// refusal says why an owner cannot be followed at all, or returns nil.
func (o Options) refusal(owner *Owner) error {
	if !o.serves(owner.Namespace) {
		return notServed(owner.Namespace)
	}
	if len(owner.Name) > validation.LabelValueMaxLength {
		return fmt.Errorf("the name becomes a label's value, so it can have at most %d characters; use a shorter one",
			validation.LabelValueMaxLength)
	}
	if _, err := time.ParseDuration(cmp.Or(owner.pollingInterval, "0")); err != nil {
		return fmt.Errorf("spec.pollingInterval %q is not a duration; write one such as 30s or 5m", owner.pollingInterval)
	}
	return nil
}

func notServed(namespace string) error {
	return fmt.Errorf("namespace %s is not one of Fleet's; add it to the controller's --fleet-namespaces", namespace)
}

// confirm reads an owner live, and returns errStale unless it declares what the cached one does.
func (s *service) confirm(ctx context.Context, cached *Owner) (*Owner, error) {
	object := cached.Kind.NewObject()
	if err := s.Live.Get(ctx, cached.key(), object); client.IgnoreNotFound(err) != nil {
		return nil, err
	} else if err != nil || !sameDeclaration(cached.Object, object) {
		return nil, errStale
	}
	return OwnerOf(object), nil
}

// owners lists those of some kinds in a namespace. They are the cache's own, and must not be changed.
func (s *service) owners(ctx context.Context, namespace string, of ...*OwnerKind) (all []*Owner, err error) {
	for _, kind := range of {
		list := kind.NewList()
		if err := s.listInto(ctx, s.cache, kind.crd, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		_ = meta.EachListItem(list, func(item runtime.Object) error { // It is a list.
			all = append(all, OwnerOf(item.(client.Object)))
			return nil
		})
	}
	return all, nil
}
