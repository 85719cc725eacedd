package writers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// listLifetime is how long a writer that was found is believed in without another list.
const listLifetime = 5 * time.Second

// Finder implements release.Controllers for one hub.
type Finder struct {
	// Serves may be nil. It tells Pawl's own declarations in the hub from those of another controller.
	Serves func(*manifest.Object) bool
	// Since, if set, lets one list that was made after it serve every release. That is for previews.
	Since time.Time

	// The last list of the hub's writers is shared by the releases that ask at about the same time.
	mutex  sync.Mutex
	listed time.Time
	inHub  []Writer
}

// Keeping implements release.Controllers.
func (f *Finder) Keeping(
	ctx context.Context, v *release.View, history records.History, hub cluster.Reader, since time.Time,
) (string, error) {
	writer, err := f.find(ctx, v, hub, cmp.Or(f.Since, since))
	switch {
	case writer != nil:
		return fmt.Sprintf("Helm release %s is kept by %s, for %s; delete this declaration, which leaves the release. "+
			"To take it from the %s, %s", v.Intent.Release, writer.Controller, writer.Key, writer.Kind, writer.Remedy), nil
	case err != nil || len(history) == 0 || history.Head().Stamped():
		return "", err
	}
	return findFleetAgent(ctx, v, history.Head())
}

func (f *Finder) find(ctx context.Context, v *release.View, hub cluster.Reader, since time.Time) (*Writer, error) {
	intent := v.Intent
	keeps := func(writer Writer) bool {
		// The front ends of these know when the controller that Pawl replaces is still running.
		return writer.Kind != intent.Owner.Kind && writer.GroupKind() != intent.Replaces && writer.Keeps(intent.Release)
	}
	if intent.Remote != nil {
		if there, err := list(ctx, v.Own, nil); err != nil || first(there, keeps) != nil {
			return first(there, keeps), err
		}
		secret := types.NamespacedName{Namespace: intent.Owner.Namespace, Name: intent.Remote.Secret}
		keeps = func(writer Writer) bool {
			return writer.Kind != intent.Owner.Kind && writer.KeepsThrough(secret, intent.Release)
		}
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if now := v.Now(); f.listed.Before(since) && (now.Sub(f.listed) > listLifetime || first(f.inHub, keeps) == nil) {
		all, err := list(ctx, hub, f.Serves)
		if err != nil {
			return nil, err
		}
		f.listed, f.inHub = now, all
	}
	return first(f.inHub, keeps), nil
}

func first(all []Writer, matches func(Writer) bool) *Writer {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return &all[i]
	}
	return nil
}

func list(ctx context.Context, reader cluster.Reader, isPawls func(*manifest.Object) bool) (all []Writer, err error) {
	for _, kind := range Kinds {
		err := eachServed(ctx, reader, kind, "", func(object *manifest.Object) {
			// A HelmRelease counts whoever serves it: helm-controller may still run, and its records may be in another namespace.
			if writer, atWork := Of(object); atWork && (kind == HelmRelease || isPawls == nil || !isPawls(object)) {
				all = append(all, writer)
			}
		})
		if err != nil && !cluster.IsObstructed(err) {
			return nil, err
		}
	}
	return all, nil
}

// eachServed sends no request for a kind that the cluster lacks.
func eachServed(
	ctx context.Context, reader cluster.Reader, kind schema.GroupKind, namespace string, visit func(*manifest.Object),
) error {
	snapshot, err := reader.Snapshot(ctx)
	if err != nil || !slices.ContainsFunc(snapshot.APIVersions, func(api string) bool {
		return strings.HasPrefix(api, kind.Group+"/") && strings.HasSuffix(api, "/"+kind.Kind)
	}) {
		return err
	}
	return reader.Each(ctx, kind.WithVersion(""), namespace, "", func(object *manifest.Object) error {
		visit(object)
		return nil
	})
}

// FindOwner implements release.Controllers.
func (*Finder) FindOwner(ctx context.Context, reader cluster.Reader, owner records.Owner) (name string, err error) {
	for _, kind := range []schema.GroupKind{v1alpha1.GroupVersion.WithKind("Release").GroupKind(), HelmChart, Chart, HelmRelease} {
		if kind.Kind == owner.Kind {
			err = eachServed(ctx, reader, kind, owner.Namespace, func(candidate *manifest.Object) {
				if candidate.GetUID() == owner.UID {
					name = candidate.GetName()
				}
			})
		}
	}
	if cluster.IsUnauthorized(err) {
		return "with UID " + string(owner.UID), nil
	}
	return name, err
}
