package report

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
)

// Gap is something that could not be read.
type Gap struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// NewGap says why in a few words.
func NewGap(what string, err error) Gap {
	if apierrors.IsForbidden(err) {
		return Gap{what, "you may not read that"}
	}
	return Gap{what, err.Error()}
}

// Survey is a cluster's Helm releases and what declares them. It needs no CRD, and says what it could not read.
type Survey struct {
	// Releases are in order of namespace and name.
	Releases []*StoredRelease
	// Declarations are those of every namespace, if they may be read, since one can install a release anywhere.
	Declarations []Declaration
	Gaps         []Gap
	// Unlisted is the error behind the gap, if the records in Secrets could not be listed.
	Unlisted error

	// listed holds the scope in which each kind of declaration was read, with "" for the whole cluster.
	listed map[string]string
}

// StoredRelease is one release in a Survey. Its namespace is that of its records.
type StoredRelease struct {
	manifest.Release
	Driver records.Driver
	Store  *records.Store
	// History is empty if Unreadable says why.
	History    records.History
	Unreadable error
	// Declaration is nil if none was found.
	Declaration *Declaration

	// Labels and Writers, which are field managers, are those of the newest record.
	Labels  map[string]string
	Writers []string
}

// Survey finds the releases of one namespace, or of all if it is "".
func (c *Cluster) Survey(ctx context.Context, namespace string) *Survey {
	s := &Survey{listed: map[string]string{}}
	for _, driver := range []records.Driver{records.Secrets, records.ConfigMaps} {
		found, err := c.releases(ctx, driver, namespace)
		if err != nil {
			s.Gaps = append(s.Gaps, NewGap("Helm's records in "+driver.Kind()+"s"+Scope(namespace), err))
		}
		if driver == records.Secrets {
			s.Unlisted = err
		}
		s.Releases = append(s.Releases, found...)
	}
	slices.SortFunc(s.Releases, func(a, b *StoredRelease) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Driver, b.Driver))
	})
	// A declaration is older than its records, so in this order none is missed.
	s.readDeclarations(ctx, c, namespace)
	declaring := map[manifest.Release]*Declaration{}
	for i, declaration := range s.Declarations {
		if !declaration.Remote {
			declaring[declaration.Records()] = &s.Declarations[i]
		}
	}
	for _, release := range s.Releases {
		release.Declaration = declaring[release.Release]
	}
	return s
}

func (c *Cluster) releases(ctx context.Context, driver records.Driver, namespace string) (found []*StoredRelease, _ error) {
	kind := corev1.SchemeGroupVersion.WithKind(driver.Kind())
	listed, err := c.Metadata(ctx, kind, client.InNamespace(namespace), client.MatchingLabels{"owner": "helm"})
	byRelease := map[manifest.Release][]metav1.PartialObjectMetadata{}
	for _, record := range listed {
		if name := (manifest.Release{Namespace: record.Namespace, Name: records.ReleaseOf(record)}); name.Name != "" {
			byRelease[name] = append(byRelease[name], *record)
		}
	}
	for name, own := range byRelease {
		at := records.Location{Driver: driver, Namespace: name.Namespace, Name: name.Name}
		release := &StoredRelease{Release: name, Driver: driver, Store: c.Records(at)}
		release.History, release.Unreadable = records.ParseHistory(own)
		for _, record := range own {
			if record.UID == release.History.Head().UID {
				release.Labels = record.Labels
				for _, fields := range record.ManagedFields {
					release.Writers = append(release.Writers, fields.Manager)
				}
			}
		}
		found = append(found, release)
	}
	return found, err
}

func (s *Survey) readDeclarations(ctx context.Context, c *Cluster, namespace string) {
	for _, front := range FrontEnds() {
		kind, scope := front.Kind().Kind, ""
		found, err := c.Declarations(ctx, front, client.InNamespace(scope))
		if err != nil && !meta.IsNoMatchError(err) {
			s.Gaps = append(s.Gaps, NewGap(kind+"s"+Scope(scope), err))
		}
		if apierrors.IsForbidden(err) && namespace != "" {
			scope = namespace
			found, err = c.Declarations(ctx, front, client.InNamespace(scope))
		}
		if err == nil || meta.IsNoMatchError(err) {
			s.Declarations, s.listed[kind] = append(s.Declarations, found...), scope
		}
	}
}

// Knows reports whether the survey has every declaration of a kind in a namespace, or in all if that is "".
func (s *Survey) Knows(kind, namespace string) bool {
	scope, listed := s.listed[kind]
	return listed && (scope == "" || scope == namespace)
}

// KnowsAllDeclarations reports whether a release that has none in the survey has none in the cluster.
func (s *Survey) KnowsAllDeclarations() bool {
	return !slices.ContainsFunc(FrontEnds(), func(front kinds.Reporter) bool { return !s.Knows(front.Kind().Kind, "") })
}

// Scope ends a sentence about a list.
func Scope(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return " of all namespaces"
	}
	return " of namespace " + namespace
}
