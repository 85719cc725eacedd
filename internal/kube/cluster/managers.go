package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Role says what a field manager is to a release.
type Role int

// The roles.
const (
	// Outsider is a person, or a controller other than those below.
	Outsider Role = iota
	// Installer is Helm, whoever runs it.
	Installer
	// ControlPlane is Kubernetes itself.
	ControlPlane
	// Bookkeeper owns Pawl's own marks.
	Bookkeeper
)

// Each distribution of Kubernetes uses its own name.
var controlPlaneManagers = []string{
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "cloud-controller-manager",
	"clusterrole-aggregation-controller", "k3s", "rke2",
}

func roleOf(entry managedEntry) Role {
	switch {
	case isInstaller(entry):
		return Installer
	case entry.Manager == pawlManager || entry.Manager == fenceManager || strings.HasPrefix(entry.Manager, pawlManager+"/"):
		return Bookkeeper
	case slices.Contains(controlPlaneManagers, entry.Manager):
		return ControlPlane
	}
	return Outsider
}

// Manager is one entry of an object's managedFields.
type Manager struct {
	Name string
	Role Role
	// Applies is set for the manager whose fields Apply removes when they are left out.
	Applies     bool
	Subresource string
	// Time is that of its last change.
	Time   time.Time
	Fields *fieldpath.Set
}

// ManagersOf says who owns which fields of an object.
func ManagersOf(live *manifest.Object) ([]Manager, error) {
	var managers []Manager
	for _, entry := range live.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, about("read the field managers of", manifest.KeyOf(live), err)
		}
		managers = append(managers, Manager{
			Name: entry.Manager, Role: roleOf(entry), Applies: isHelmsApply(entry), Subresource: entry.Subresource,
			Time: timeOf(entry), Fields: fields,
		})
	}
	return managers, nil
}

func isHelmsApply(entry managedEntry) bool {
	return isInstaller(entry) && entry.Manager != fleetManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

func timeOf(entry managedEntry) time.Time {
	if entry.Time == nil {
		return time.Time{}
	}
	return entry.Time.Time
}

// TakeFields hands outsiders' fields to Helm, so that the next apply removes them.
// Nothing but the object's managedFields changes.
func (c *Client) TakeFields(ctx context.Context, live *manifest.Object, fields *fieldpath.Set) (*manifest.Object, error) {
	if fields.Empty() {
		return live, nil
	}
	entries := live.GetManagedFields()
	isOwn := func(entry managedEntry) bool { return isHelmsApply(entry) && entry.Manager == c.installer }
	if !slices.ContainsFunc(entries, isOwn) {
		entries = append(entries, newEntry(live, c.installer, metav1.ManagedFieldsOperationApply))
	}
	for i, entry := range entries {
		owned, err := fieldsOf(entry)
		if err == nil && isOwn(entry) {
			err = setFields(&entries[i], owned.Union(fields))
		} else if err == nil && roleOf(entry) == Outsider {
			err = setFields(&entries[i], owned.Difference(fields))
		}
		if err != nil {
			return nil, about("take over the fields of", manifest.KeyOf(live), err)
		}
	}
	return c.setManagedFields(ctx, live, entries)
}

// GiveBack undoes TakeFields, which turned before into after.
func (c *Client) GiveBack(ctx context.Context, before, after *manifest.Object) (*manifest.Object, error) {
	if before.GetResourceVersion() == after.GetResourceVersion() {
		return before, nil
	}
	return c.setManagedFields(ctx, after, before.GetManagedFields())
}

type managedEntry = metav1.ManagedFieldsEntry

func newEntry(live *manifest.Object, manager string, operation metav1.ManagedFieldsOperationType) managedEntry {
	return managedEntry{Manager: manager, Operation: operation, APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1"}
}

// fieldsEntry is an entry of managedFields whose FieldsV1 is in fields instead. The
// accessor of an unstructured object would encode those again at each call.
type fieldsEntry struct {
	metav1.ManagedFieldsEntry
	fields map[string]any
}

func entriesIn(object metav1.Object) []fieldsEntry {
	var entries []fieldsEntry
	whole, isWhole := object.(*manifest.Object)
	if !isWhole {
		for _, entry := range object.GetManagedFields() {
			decoded := fieldsEntry{ManagedFieldsEntry: entry}
			if entry.FieldsV1 != nil {
				encoded, _ := entry.FieldsV1.MarshalJSON()
				_ = json.Unmarshal(encoded, &decoded.fields) // The API server stores only JSON here.
			}
			entries = append(entries, decoded)
		}
		return entries
	}
	for _, item := range manifest.Items(whole, "metadata", "managedFields") {
		entry := fieldsEntry{ManagedFieldsEntry: metav1.ManagedFieldsEntry{
			Manager: manifest.Text(item, "manager"), Subresource: manifest.Text(item, "subresource"),
			Operation: metav1.ManagedFieldsOperationType(manifest.Text(item, "operation")),
		}}
		if written, err := time.Parse(time.RFC3339, manifest.Text(item, "time")); err == nil {
			entry.Time = &metav1.Time{Time: written}
		}
		entry.fields, _ = item.Object["fieldsV1"].(map[string]any)
		entries = append(entries, entry)
	}
	return entries
}

// isInstaller reports whether an entry is Helm's under any of its names, client-side or server-side.
func isInstaller(entry managedEntry) bool {
	return slices.Contains([]string{helmManager, FluxManager, fleetManager}, entry.Manager) && entry.Subresource == ""
}

// underOneName joins the fields of Helm's other names to those that installer owns through the same kind of write.
func underOneName(entries []managedEntry, installer string) ([]managedEntry, error) {
	isAlias := func(entry managedEntry) bool { return isInstaller(entry) && entry.Manager != installer }
	joined := slices.DeleteFunc(slices.Clone(entries), isAlias)
	for _, entry := range entries {
		if !isAlias(entry) {
			continue
		}
		helm := slices.IndexFunc(joined, func(other managedEntry) bool {
			return other.Manager == installer && other.Operation == entry.Operation && other.Subresource == ""
		})
		if helm < 0 {
			entry.Manager = installer
			joined = append(joined, entry)
			continue
		}
		theirs, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		ours, err := fieldsOf(joined[helm])
		if err == nil {
			err = setFields(&joined[helm], ours.Union(theirs))
		}
		if err != nil {
			return nil, err
		}
	}
	return joined, nil
}
