package k0s

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
)

// BuiltIn is what is known about the Helm controller of k0s. It is kept on the CRD, where every replica and shard sees it.
type BuiltIn string

// The states of that controller.
const (
	BuiltInOff BuiltIn = ""
	// BuiltInSuspected lasts from a sign of k0s until a probe has had its answer, or has had none.
	BuiltInSuspected BuiltIn = "suspected"
	BuiltInRunning   BuiltIn = "running"
)

const builtInRemedy = "the built-in Helm controller of k0s is still running; " +
	"add --disable-components=helm to every k0s controller and restart them, or stop Pawl"

// CRDStub names the CRD of Chart, for reading its metadata.
func CRDStub() *metav1.PartialObjectMetadata {
	return kinds.Stub(manifest.CRD.WithVersion("v1"), "", v1beta1.CRDName)
}

// BuiltInOf reads the CRD. k0s puts that in its stack whenever its controller starts, and Pawl takes it out once it is off.
func BuiltInOf(crd client.Object) BuiltIn {
	switch recorded := BuiltIn(crd.GetAnnotations()[v1beta1.BuiltInAnnotation]); {
	case crd.GetDeletionTimestamp() != nil:
		return BuiltInOff // No probe can be created, and all that is left to do is to let the Charts go.
	case recorded == BuiltInRunning:
		return BuiltInRunning
	case recorded != BuiltInOff || InStack(crd):
		return BuiltInSuspected
	}
	return BuiltInOff
}

// ReadBuiltIn reads the CRD for BuiltInOf.
func ReadBuiltIn(ctx context.Context, reader client.Reader) (BuiltIn, error) {
	crd := CRDStub()
	if err := reader.Get(ctx, client.ObjectKeyFromObject(crd), crd); client.IgnoreNotFound(err) != nil {
		return BuiltInSuspected, fmt.Errorf("read the CRD of Chart: %w", err)
	}
	return BuiltInOf(crd), nil
}

// Record puts the state on the CRD.
func (b BuiltIn) Record(ctx context.Context, live client.Client) error {
	crd := CRDStub()
	metav1.SetMetaDataAnnotation(&crd.ObjectMeta, v1beta1.BuiltInAnnotation, string(b))
	return live.Patch(ctx, crd, client.MergeFrom(CRDStub()))
}

// Companions implements kinds.Accompanied.
func (*FrontEnd) Companions() []kinds.Companion {
	return []kinds.Companion{{
		Object: CRDStub(),
		Affects: func(ctx context.Context, cached client.Reader, changed client.Object) (keys []client.ObjectKey) {
			charts := &v1beta1.ChartList{}
			if changed.GetName() != v1beta1.CRDName || cached.List(ctx, charts, client.UnsafeDisableDeepCopy) != nil {
				return nil
			}
			for i := range charts.Items {
				keys = append(keys, client.ObjectKeyFromObject(&charts.Items[i]))
			}
			return keys
		},
	}}
}
