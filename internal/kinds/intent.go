package kinds

import (
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/health"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

// InventoryAnnotation holds a declaration's release.Inventory.
const InventoryAnnotation = "pawl.dev/inventory"

// DefaultTrusted are the namespaces that --trusted-namespaces names unless it is given.
func DefaultTrusted() []string { return []string{"pawl-system", "kube-system"} }

// Trust says whose declarations may act with Pawl's own rights.
type Trust struct {
	Namespaces []string
	// Outbound namespaces are trusted only to have their own Secrets and ConfigMaps read, for releases in other clusters.
	Outbound []string
	// ForFleet lists those of both that are trusted only for what GitRepos and HelmOps generate.
	ForFleet []string
}

// DefaultAccount returns the account of a declaration that names none. remote says whether its release is in another cluster.
func (t Trust) DefaultAccount(namespace string, remote bool) cluster.Account {
	if slices.Contains(t.Namespaces, namespace) || (remote && slices.Contains(t.Outbound, namespace)) {
		return cluster.Account{}
	}
	return cluster.Account{Namespace: namespace, Name: "default"}
}

// IntentOf translates a declaration, and completes what its front end says with what every kind shares.
func IntentOf(
	ctx context.Context, front FrontEnd, companions client.Reader, object client.Object, trust Trust,
) (*release.Intent, error) {
	intent, err := front.Spec(ctx, companions, object)
	if err != nil {
		return nil, err
	}
	kind := front.Kind()
	intent.Identity = kind.identityOf(object)
	intent.Rights = trust.complete(intent.Rights, kind, object)
	intent.Requests = addRequests(intent.Requests, object.GetAnnotations())
	intent.Notes = kind.notesOn(object)
	intent.DeleteData = intent.DeleteData || object.GetAnnotations()[v1alpha1.DeleteDataAnnotation] == "true"
	intent.Checks = health.Compile(intent.Vocabulary.Reword(remedy.HealthChecks), intent.HealthChecks)
	if err := intent.Checks.Err; err != nil && intent.Invalid == nil {
		intent.Invalid = fault.Permanent(release.ReasonHealthCheckInvalid, "%w", err)
	}
	return &intent, nil
}

// complete gives a declaration that names no account the rights of its namespace.
func (t Trust) complete(rights release.Rights, kind Kind, object client.Object) release.Rights {
	namespace := object.GetNamespace()
	if slices.Contains(t.ForFleet, namespace) && (kind.Generated == nil || !kind.Generated(object)) {
		t = Trust{}
	}
	privileged := kind.Privileged != nil && kind.Privileged(namespace)
	if rights.Account == (cluster.Account{}) && !privileged {
		rights.Account = t.DefaultAccount(namespace, rights.Remote != nil)
	}
	rights.Trusted = rights.Account == (cluster.Account{}) && (privileged || slices.Contains(t.Namespaces, namespace))
	return rights
}

// addRequests adds what annotations ask for to what a spec does.
func addRequests(declared release.Requests, annotations map[string]string) release.Requests {
	policy, hasPolicy := annotations[v1alpha1.ApprovalAnnotation]
	requests := release.Requests{
		Suspend:  declared.Suspend || annotations[v1alpha1.SuspendAnnotation] == "true",
		Force:    annotations[v1alpha1.ForceAnnotation],
		Refresh:  declared.Refresh + annotations[v1alpha1.RefreshAnnotation],
		Retry:    annotations[v1alpha1.RetryAnnotation],
		Rollback: release.ParseRollbackRequest(annotations[v1alpha1.RollbackAnnotation]),
		TakeOver: annotations[v1alpha1.TakeOverAnnotation],
		Approval: release.Approval{
			Manual: declared.Approval.Manual || (hasPolicy && policy != string(v1alpha1.ApprovalAutomatic)),
			Given:  strings.Fields(annotations[v1alpha1.ApproveAnnotation]),
			Used:   records.Digest(annotations[v1alpha1.ApprovalUsedAnnotation]),
		},
	}
	if names, forThisRetry := strings.CutPrefix(annotations[v1alpha1.SkipHookAnnotation], requests.Retry+"/"); forThisRetry {
		requests.SkipHooks = strings.Split(names, ",")
	}
	return requests
}

func (k Kind) notesOn(object client.Object) release.Notes {
	annotations, finalizers, deleting := object.GetAnnotations(), object.GetFinalizers(), object.GetDeletionTimestamp() != nil
	held := slices.Contains(finalizers, k.Finalizer) || (deleting && slices.Contains(finalizers, k.InheritedFinalizer))
	if k.detaches(object) && !deleting {
		held = annotations[InventoryAnnotation] != ""
	}
	return release.Notes{
		HasFinalizer: held, Inventory: release.ParseInventory(annotations[InventoryAnnotation]),
		ClusterID: annotations[v1alpha1.ClusterIDAnnotation], RecordsLost: annotations[v1alpha1.RecordsLostAnnotation],
	}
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
