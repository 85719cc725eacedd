package cluster

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Attention says which changes of an object are worth reading it again. A change of status alone never is.
type Attention int

// The levels of attention.
const (
	// ToHelmsFields suits an object in which Helm owns each field that matters. Whoever
	// changes or removes one takes it out of Helm's entry in managedFields.
	ToHelmsFields Attention = iota
	// ToAdditions also notices the fields that outsiders come to own.
	ToAdditions
	// ToEverything notices any change that may be outside the status.
	ToEverything
)

// fingerprint is what an object's metadata tells about its content.
type fingerprint struct {
	helms, outsiders, content uint64
	// opaque is set if a write by Helm's own manager could leave helms as it was,
	// since managedFields keep time to the second.
	opaque bool
}

var fingerprintSeed = maphash.MakeSeed()

func fingerprintOf(object metav1.Object) fingerprint {
	var found fingerprint
	var helmWrote, othersWrote time.Time
	for _, entry := range entriesIn(object) {
		role, wrote := roleOf(entry.ManagedFieldsEntry), timeOf(entry.ManagedFieldsEntry)
		if role == Installer {
			found.helms += hashOf(entry.Operation, wrote.Unix(), hashOfFields(entry.fields))
			helmWrote = latest(helmWrote, wrote)
			continue
		}
		if othersWrote = latest(othersWrote, wrote); role == Outsider && entry.Subresource == "" {
			found.outsiders += hashOf(entry.Manager, hashOfFields(entry.fields))
		}
	}
	countsChanges := object.GetGeneration() > 0
	found.opaque = found.helms == 0 || (!countsChanges && helmWrote.After(othersWrote))
	found.helms += hashOf(object.GetUID(), object.GetGeneration(), object.GetDeletionTimestamp() != nil)
	if found.content = hashOf(object.GetResourceVersion()); countsChanges {
		found.content = hashOf(object.GetLabels(), object.GetAnnotations(), object.GetFinalizers())
	}
	return found
}

// differs reports whether f shows a change since earlier that deserves attention.
func (f fingerprint) differs(earlier fingerprint, attention Attention) bool {
	return f.helms != earlier.helms ||
		(f.outsiders != earlier.outsiders && attention >= ToAdditions) ||
		(f.content != earlier.content && (attention == ToEverything || f.opaque))
}

// hashOfFields does not depend on the order or the escapes in which the fields arrived.
func hashOfFields(fields map[string]any) (sum uint64) {
	type branch struct {
		name  string
		below uint64
	}
	for name, value := range fields {
		below, _ := value.(map[string]any)
		sum += maphash.Comparable(fingerprintSeed, branch{name, hashOfFields(below)})
	}
	return sum
}

func hashOf(parts ...any) uint64 {
	encoded, _ := json.Marshal(parts) // They are plain values.
	return maphash.Bytes(fingerprintSeed, encoded)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// summary is all that a watch keeps of an object.
type summary struct {
	ResourceVersion string
	fingerprint     fingerprint
	release         manifest.Release
	uid             types.UID
	created         metav1.Time
	// plain is set if nothing in the metadata holds a delete up, or speaks against it.
	plain bool
	// verdict is set only by a watch of whole objects.
	verdict Verdict
}

func summaryOf(object metav1.Object) *summary {
	seen := &summary{
		ResourceVersion: object.GetResourceVersion(), fingerprint: fingerprintOf(object),
		uid: object.GetUID(), created: object.GetCreationTimestamp(),
	}
	marked, isWhole := object.(*manifest.Object)
	if isWhole {
		seen.verdict = verdictOf(marked)
	} else {
		marked = &manifest.Object{}
		marked.SetLabels(object.GetLabels())
		marked.SetAnnotations(object.GetAnnotations())
	}
	seen.release = manifest.ReleaseOf(marked)
	seen.plain = len(object.GetFinalizers()) == 0 && object.GetDeletionTimestamp() == nil && !manifest.HasResourcePolicy(marked)
	return seen
}

// Sample is enough of an object to tell later, from its metadata alone, that only its status has changed.
type Sample struct {
	key         manifest.Key
	kind        schema.GroupVersionKind
	fingerprint fingerprint
}

// SampleOf returns the sample of an object as it was read.
func SampleOf(live *manifest.Object) Sample {
	return Sample{manifest.KeyOf(live), live.GroupVersionKind(), fingerprintOf(live)}
}

// IsAsSampled reads an object's metadata, and reports whether it exists and has not changed.
func (c *Client) IsAsSampled(ctx context.Context, sample Sample) (bool, error) {
	resource, err := c.Resource(ctx, sample.kind)
	if err != nil {
		return false, about("read", sample.key, err)
	}
	endpoint := c.Metadata.Resource(resource.GroupVersionResource).Namespace(sample.key.Namespace)
	live, err := endpoint.Get(ctx, sample.key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && !fingerprintOf(live).differs(sample.fingerprint, ToEverything), about("read", sample.key, err)
}
