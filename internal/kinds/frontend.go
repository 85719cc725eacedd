// Package kinds connects the kinds of objects that declare a release to the
// engine. A front end translates, and decides nothing.
package kinds

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// InventoryAnnotation holds a declaration's release.Inventory.
const InventoryAnnotation = "pawl.dev/inventory"

// FrontEnd is one kind of declaration.
type FrontEnd interface {
	Kind() Kind
	// Serves reports whether an object is Pawl's to act on. Pawl takes its own finalizer off one that is not.
	Serves(object client.Object) bool
	// Spec translates what is particular to the kind, and leaves Account zero unless the
	// object names one. Its error is for a failed read: a bad spec goes in Intent.Invalid.
	Spec(ctx context.Context, companions client.Reader, object client.Object) (release.Intent, error)
	// Report writes an outcome into the object's status, and returns whether that now says something else.
	Report(object client.Object, outcome release.Outcome) bool
	// Summarize reads back what Report wrote, and fills in the release's name and namespace.
	Summarize(object client.Object) Summary
}

// Kind describes a front end's objects.
type Kind struct {
	schema.GroupVersionKind
	NewObject func() client.Object
	NewList   func() client.ObjectList
	// Finalizer is the one that Pawl adds. InheritedFinalizer, if set, is that of the
	// controller that Pawl replaces: it holds a deleted object as well, and is removed along with it.
	Finalizer, InheritedFinalizer string
	// Privileged makes every namespace trusted, as the API's own controller has it.
	Privileged bool
	// Detached, if set, picks the objects that get no finalizer from Pawl, so that deleting one leaves its release.
	Detached func(client.Object) bool
}

func (k Kind) detaches(object client.Object) bool { return k.Detached != nil && k.Detached(object) }

// Accompanied is a front end whose Spec reads other objects.
type Accompanied interface {
	Companions() []Companion
}

// Companion is a kind of object that contributes to declarations.
type Companion struct {
	Object client.Object
	// Affects returns the declarations to look at when one changes.
	Affects func(ctx context.Context, cached client.Reader, changed client.Object) []client.ObjectKey
}

// Ordered is a front end whose declarations can depend on one another.
type Ordered interface {
	// Indexes are those that it needs on the cache of its own kind.
	Indexes() map[string]client.IndexerFunc
	// Blocker is that of release.Declaration. The cache holds only this controller's shard.
	Blocker(ctx context.Context, cached, live client.Reader, object client.Object, commit string) (*release.Blocker, error)
}

// Successor is a front end that has work of its own to do before the engine may act.
type Successor interface {
	// Clear runs before each pass that may write. It returns what it is still waiting
	// for, or "". It is asked again every second until then, and holds no worker.
	Clear(ctx context.Context, cached client.Reader, live client.Client, object client.Object) (waitingFor string, err error)
}

// Pinner is a front end that keeps a note of its own on a declaration, written together with the finalizer.
type Pinner interface {
	Pin(object client.Object)
}

// Retractor is a front end whose objects can pass to another controller, under which Pawl's last report would turn untrue.
type Retractor interface {
	// Retract takes what Report wrote out of the object's status.
	Retract(object client.Object)
}

// Trust says whose declarations may act with Pawl's own rights.
type Trust struct {
	Namespaces []string
	// Outbound namespaces are trusted only to have their own Secrets and ConfigMaps read, for releases in other clusters.
	Outbound []string
	// ForFleet lists those of both that are trusted only for what GitRepos generate.
	ForFleet []string
}

// IsFromFleet reports whether a declaration was generated from a GitRepo.
func IsFromFleet(object client.Object) bool {
	return object.GetLabels()["fleet.cattle.io/repo-name"] != ""
}

// DefaultAccount returns the account of a declaration that names none. remote says whether its release is in another cluster.
func (t Trust) DefaultAccount(namespace string, remote bool) cluster.Account {
	if slices.Contains(t.Namespaces, namespace) || (remote && slices.Contains(t.Outbound, namespace)) {
		return cluster.Account{}
	}
	return cluster.Account{Namespace: namespace, Name: "default"}
}

// IntentOf translates a declaration, with the annotations and the rights that every kind shares.
func IntentOf(ctx context.Context, front FrontEnd, companions client.Reader, object client.Object, trust Trust) (*release.Intent, error) {
	intent, err := front.Spec(ctx, companions, object)
	if err != nil {
		return nil, err
	}
	kind := front.Kind()
	intent.Identity = kind.identityOf(object)
	if slices.Contains(trust.ForFleet, object.GetNamespace()) && !IsFromFleet(object) {
		trust = Trust{}
	}
	if intent.Account == (cluster.Account{}) && !kind.Privileged {
		intent.Account = trust.DefaultAccount(object.GetNamespace(), intent.Remote != nil)
	}
	intent.Trusted = intent.Account == (cluster.Account{}) && (kind.Privileged || slices.Contains(trust.Namespaces, object.GetNamespace()))
	annotations, finalizers := object.GetAnnotations(), object.GetFinalizers()
	intent.Force, intent.Retry = annotations[v1alpha1.ForceAnnotation], annotations[v1alpha1.RetryAnnotation]
	intent.Refresh = annotations[v1alpha1.RefreshAnnotation]
	if names, forThisRetry := strings.CutPrefix(annotations[v1alpha1.SkipHookAnnotation], intent.Retry+"/"); forThisRetry {
		intent.SkipHooks = strings.Split(names, ",")
	}
	intent.Suspend = intent.Suspend || annotations[v1alpha1.SuspendAnnotation] == "true"
	intent.DeleteData = intent.DeleteData || annotations[v1alpha1.DeleteDataAnnotation] == "true"
	if policy, set := annotations[v1alpha1.ApprovalAnnotation]; set && policy != string(v1alpha1.ApprovalAutomatic) {
		intent.Approval.Manual = true
	}
	intent.Approval.Given, intent.Approval.Used = strings.Fields(annotations[v1alpha1.ApproveAnnotation]), records.Digest(annotations[v1alpha1.ApprovalUsedAnnotation])
	intent.TakeOver, intent.ClusterID = annotations[v1alpha1.TakeOverAnnotation], annotations[v1alpha1.ClusterIDAnnotation]
	intent.RecordsLost = annotations[v1alpha1.RecordsLostAnnotation]
	intent.Rollback = release.ParseRollbackRequest(annotations[v1alpha1.RollbackAnnotation])
	intent.HasFinalizer = slices.Contains(finalizers, kind.Finalizer) || (intent.Deleting() && slices.Contains(finalizers, kind.InheritedFinalizer))
	if kind.detaches(object) && !intent.Deleting() {
		intent.HasFinalizer = annotations[InventoryAnnotation] != ""
	}
	intent.Inventory = release.ParseInventory(annotations[InventoryAnnotation])
	return &intent, nil
}

// identityOf needs only an object's metadata.
func (k Kind) identityOf(object client.Object) release.Identity {
	identity := release.Identity{
		Owner: records.Owner{Kind: k.Kind, Namespace: object.GetNamespace(), UID: object.GetUID()},
		Name:  object.GetName(), Resource: strings.ToLower(k.Kind) + "s." + k.Group, Generation: object.GetGeneration(),
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		identity.Deleted = deleted.Time
	}
	return identity
}

// DecodeContent reads an inline chart. Text that is not base64 is passed on as
// it is, so that the source refuses it with the remedy.
func DecodeContent(text string) []byte {
	archive, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || len(archive) == 0 {
		return []byte(text)
	}
	return archive
}
