package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Takeover says which fields of an object change hands before it is applied.
type Takeover struct {
	// Predecessor is a field manager that wrote client-side as Helm does, or "".
	Predecessor string
	// Additions also takes what people have added, so that the apply removes it.
	Additions bool
	// LeaveReplicas gives up spec.replicas, which then keeps its value.
	LeaveReplicas bool

	installer string
}

// ChangesHands reports whether fields of an object are Helm's, or the predecessor's, other than through
// the apply of installer, which is as for Cluster.Applying.
func ChangesHands(live *manifest.Object, installer, predecessor string) bool {
	return slices.ContainsFunc(entriesIn(live), func(entry fieldsEntry) bool {
		updates := entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == ""
		if isInstaller(entry.ManagedFieldsEntry) {
			return updates || entry.Manager != cmp.Or(installer, helmManager)
		}
		return updates && entry.Manager == predecessor
	})
}

// TakeOverFields moves the fields of client-side Helm to its server-side
// manager, so that the next apply removes those that the chart has dropped.
// Nothing but the object's managedFields changes.
func (c *Client) TakeOverFields(ctx context.Context, live *manifest.Object, takeover Takeover) (*manifest.Object, error) {
	if takeover.installer = c.installer; !takeover.changes(live) {
		return live, nil
	}
	entries, err := takeover.entriesOf(live)
	if err != nil {
		return nil, about("take over the fields of", manifest.KeyOf(live), err)
	}
	return c.setManagedFields(ctx, live, entries)
}

func (t Takeover) changes(live *manifest.Object) bool {
	if !t.LeaveReplicas && !t.Additions && !ChangesHands(live, t.installer, t.Predecessor) {
		return false
	}
	entries, err := t.entriesOf(live)
	return err != nil || !reflect.DeepEqual(entries, live.GetManagedFields())
}

func (t Takeover) entriesOf(live *manifest.Object) ([]managedEntry, error) {
	installer := cmp.Or(t.installer, helmManager)
	current, err := underOneName(live.GetManagedFields(), installer)
	if err != nil {
		return nil, err
	}
	changed := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: current}}
	clientSide := sets.New(installer, cmp.Or(t.Predecessor, installer))
	if err := csaupgrade.UpgradeManagedFields(changed, clientSide, installer); err != nil {
		return nil, err
	}
	entries := changed.ManagedFields
	helm := slices.IndexFunc(entries, func(e managedEntry) bool { return e.Manager == installer && e.Subresource == "" })
	if helm < 0 {
		return entries, nil
	}
	owned, err := fieldsOf(entries[helm])
	for i := 0; i < len(entries) && err == nil; i++ {
		if i != helm && t.Additions && mayHoldAdditions(entries[i]) && entries[i].APIVersion == entries[helm].APIVersion {
			var additions *fieldpath.Set
			if additions, err = takeAdditions(&entries[i], manifest.KindOf(live)); err == nil {
				owned = owned.Union(additions)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if t.LeaveReplicas {
		owned = owned.Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "replicas")))
	}
	return entries, setFields(&entries[helm], owned)
}

func mayHoldAdditions(entry managedEntry) bool {
	role := roleOf(entry)
	return entry.Subresource == "" && role != ControlPlane && role != Bookkeeper
}

// Dispensable reports whether a field that someone has added can go without harm to the object's life cycle or storage.
func Dispensable(kind schema.GroupKind, path fieldpath.Path) bool {
	spared := []string{
		".status", ".metadata.finalizers", ".metadata.ownerReferences", ".metadata.annotations.helm.sh/resource-policy",
		".metadata.annotations.pv.kubernetes.io/", ".metadata.annotations.volume.",
	}
	if kind == manifest.Claim || kind == manifest.Volume {
		spared = append(spared, ".spec")
	}
	text := path.String()
	// The maps themselves hold what is spared, and a CA bundle is injected by a controller.
	return text != ".metadata.annotations" && text != ".metadata.labels" && !strings.HasSuffix(text, ".caBundle") &&
		!slices.ContainsFunc(spared, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// takeAdditions removes from an entry, and returns, the fields that are dispensable.
func takeAdditions(entry *managedEntry, kind schema.GroupKind) (*fieldpath.Set, error) {
	theirs, err := fieldsOf(*entry)
	if err != nil {
		return nil, err
	}
	additions := fieldpath.NewSet()
	for path := range theirs.All() {
		if Dispensable(kind, path) {
			additions.Insert(path.Copy())
		}
	}
	return additions, setFields(entry, theirs.Difference(additions))
}

func fieldsOf(entry managedEntry) (*fieldpath.Set, error) {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	encoded, err := entry.FieldsV1.MarshalJSON()
	if err == nil {
		err = fields.FromJSON(bytes.NewReader(encoded))
	}
	return fields, err
}

// setFields leaves an entry's text alone if its meaning is the same, so that no change means no write.
func setFields(entry *managedEntry, fields *fieldpath.Set) error {
	if current, err := fieldsOf(*entry); err != nil || current.Equals(fields) {
		return err
	}
	encoded, err := fields.ToJSON()
	if err != nil {
		return err
	}
	entry.FieldsV1 = &metav1.FieldsV1{}
	return entry.FieldsV1.UnmarshalJSON(encoded)
}

// Fence moves an object's resourceVersion without changing what it says, so that
// a write based on an earlier read conflicts. It does so once for each name.
func (c *Client) Fence(ctx context.Context, live *manifest.Object, name string) (*manifest.Object, error) {
	// The API server stores a manager's claim to a field whether or not the field exists.
	claim := newEntry(live, fenceManager, metav1.ManagedFieldsOperationUpdate)
	field := fieldpath.MakePathOrDie("metadata", "annotations", "pawl.dev/fence-"+name)
	if err := setFields(&claim, fieldpath.NewSet(field)); err != nil {
		return nil, err
	}
	isFence := func(entry managedEntry) bool { return entry.Manager == fenceManager }
	return c.setManagedFields(ctx, live, append(slices.DeleteFunc(live.GetManagedFields(), isFence), claim))
}

func (c *Client) setManagedFields(ctx context.Context, live *manifest.Object, entries []managedEntry) (*manifest.Object, error) {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"uid": live.GetUID(), "resourceVersion": live.GetResourceVersion(), "managedFields": entries,
	}})
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, live, patch)
}

// mergePatch returns the effect of change as a patch that only applies to live
// as it was read, or nil if it has none.
func mergePatch(live *manifest.Object, change func(*manifest.Object)) ([]byte, error) {
	after := live.DeepCopy()
	change(after)
	if reflect.DeepEqual(live.Object, after.Object) {
		return nil, nil
	}
	before := live.DeepCopy()
	before.SetUID("")
	before.SetResourceVersion("")
	from, err := json.Marshal(before.Object)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after.Object)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}
