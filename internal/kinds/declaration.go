package kinds

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// Declaration is the engine's handle on one object of any front end.
type Declaration struct {
	Front FrontEnd
	// Client must not read from a cache.
	Client client.Client
	Cache  client.Reader
	// Cluster is the one that holds the declaration.
	Cluster *cluster.Cluster
	Trust   Trust
	// Shard hides an object that has moved to another controller.
	Shard labels.Selector
	// Object is the state that was last read or written.
	Object client.Object

	// recalled is set while nothing has shown that Object, which came from a cache, is current.
	recalled bool
	// whole is the last read of an object that is being deleted, with the fields that Object may lack.
	whole *unstructured.Unstructured
}

// Read implements release.Declaration.
func (d *Declaration) Read(ctx context.Context) (*release.Intent, error) {
	live, err := d.get(ctx)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the declaration: %w", err)
	}
	if apierrors.IsNotFound(err) || !d.Shard.Matches(labels.Set(live.GetLabels())) || !d.Front.Serves(live) {
		return nil, nil
	}
	d.Object, d.recalled = live, false
	return IntentOf(ctx, d.Front, d.Client, live, d.Trust)
}

func (d *Declaration) get(ctx context.Context) (live client.Object, err error) {
	if live = d.Front.Kind().NewObject(); d.Object.GetDeletionTimestamp() == nil {
		return live, d.Client.Get(ctx, client.ObjectKeyFromObject(d.Object), live)
	}
	if d.whole, err = readWhole(ctx, d.Client, d.Object); err != nil {
		return nil, err
	}
	return live, runtime.DefaultUnstructuredConverter.FromUnstructured(d.whole.Object, live)
}

// Recall implements release.Recaller.
func (d *Declaration) Recall(ctx context.Context) (*release.Intent, error) {
	d.recalled = true
	return IntentOf(ctx, d.Front, d.Client, d.Object, d.Trust)
}

// Identify implements release.Declaration.
func (d *Declaration) Identify(ctx context.Context) (release.Identity, error) {
	live := Stub(d.Front.Kind().GroupVersionKind, "", "")
	if err := d.Client.Get(ctx, client.ObjectKeyFromObject(d.Object), live); err != nil {
		return release.Identity{}, client.IgnoreNotFound(err)
	}
	if d.recalled && live.ResourceVersion != d.Object.GetResourceVersion() {
		return release.Identity{}, nil
	}
	return d.Front.Kind().identityOf(live), nil
}

// Blocker implements release.Declaration.
func (d *Declaration) Blocker(ctx context.Context, commit string) (*release.Blocker, error) {
	if ordered, ok := d.Front.(Ordered); ok {
		return ordered.Blocker(ctx, Peers{Cached: d.Cache, Live: d.Client, Cluster: d.Cluster, Trust: d.Trust}, d.Object, commit)
	}
	return nil, nil
}

// Hold implements release.Declaration.
func (d *Declaration) Hold(ctx context.Context, inventory release.Inventory) error {
	return d.patch(ctx, func(object client.Object) {
		if kind := d.Front.Kind(); !kind.detaches(object) {
			controllerutil.AddFinalizer(object, kind.Finalizer)
		}
		if pinner, ok := d.Front.(Pinner); ok {
			pinner.Pin(object)
		}
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{InventoryAnnotation: inventory.String()}))
	})
}

// UseApproval implements release.Declaration.
func (d *Declaration) UseApproval(ctx context.Context, plan records.Digest) error {
	return d.Note(ctx, v1alpha1.ApprovalUsedAnnotation, string(plan))
}

// Note implements release.Declaration.
func (d *Declaration) Note(ctx context.Context, annotation, value string) error {
	return d.patch(ctx, func(object client.Object) {
		annotations := labels.Merge(object.GetAnnotations(), labels.Set{annotation: value})
		if value == "" {
			delete(annotations, annotation)
		}
		object.SetAnnotations(annotations)
	})
}

// KindIsBeingRemoved implements release.Declaration.
func (d *Declaration) KindIsBeingRemoved(ctx context.Context) (bool, error) {
	return KindIsBeingRemoved(ctx, d.Client, d.Front.Kind().GroupKind())
}

// LetGo implements release.Declaration.
func (d *Declaration) LetGo(ctx context.Context) error {
	return d.dropFinalizers(ctx, d.Front.Kind().Finalizer, d.Front.Kind().InheritedFinalizer)
}

// HandBack takes Pawl's own report and finalizer off an object that it no longer serves.
func (d *Declaration) HandBack(ctx context.Context) error {
	if retractor, ok := d.Front.(Retractor); ok {
		retracted := d.Object.DeepCopyObject().(client.Object)
		if retractor.Retract(retracted); !equality.Semantic.DeepEqual(d.Object, retracted) {
			if err := d.Client.Status().Patch(ctx, retracted, LockedMergeFrom(d.Object)); err != nil {
				return staleIfChanged(err)
			}
			d.Object = retracted
		}
	}
	return d.dropFinalizers(ctx, v1alpha1.Finalizer)
}

func (d *Declaration) dropFinalizers(ctx context.Context, names ...string) error {
	dropped := func(name string) bool { return slices.Contains(names, name) }
	if !slices.ContainsFunc(d.Object.GetFinalizers(), dropped) {
		return nil
	}
	if d.Object.GetDeletionTimestamp() == nil {
		kept := slices.DeleteFunc(slices.Clone(d.Object.GetFinalizers()), dropped)
		return d.patch(ctx, func(object client.Object) { object.SetFinalizers(kept) })
	}
	if d.whole != nil && d.whole.GetResourceVersion() == d.Object.GetResourceVersion() {
		return staleIfChanged(updateWithout(ctx, d.Client, d.whole, d.Object, names))
	}
	return staleIfChanged(DropFinalizers(ctx, d.Client, d.Object, names...))
}

func staleIfChanged(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return records.ErrStale
	}
	if err != nil {
		return fmt.Errorf("update the declaration: %w", err)
	}
	return nil
}

func (d *Declaration) patch(ctx context.Context, change func(client.Object)) error {
	changed := d.Object.DeepCopyObject().(client.Object)
	change(changed)
	if err := d.Client.Patch(ctx, changed, LockedMergeFrom(d.Object)); err != nil {
		return staleIfChanged(err)
	}
	d.Object, d.recalled = changed, false
	return nil
}

// OwnerFinder looks for owners among all objects of the given kinds, whichever shard they are in.
func OwnerFinder(live client.Reader, kinds []Kind) release.OwnerFinder {
	return func(ctx context.Context, owner records.Owner) (string, error) {
		if owner.Kind == records.FileOwner {
			return "", nil
		}
		i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Kind == owner.Kind })
		if i < 0 {
			// It is of a kind that only a newer Pawl knows, so it must be taken to exist.
			return "with UID " + string(owner.UID), nil
		}
		list := StubList(kinds[i].GroupVersionKind)
		err := live.List(ctx, list, client.InNamespace(owner.Namespace))
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return "", fmt.Errorf("look for the release's owner: %w", err)
		}
		for _, candidate := range list.Items {
			if candidate.UID == owner.UID {
				return candidate.Name, nil
			}
		}
		return "", nil
	}
}
