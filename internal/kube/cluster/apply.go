package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/kube/merge"
)

// ApplyOptions vary an apply.
type ApplyOptions struct {
	// Force wins fields that another manager owns.
	Force  bool
	DryRun bool
	// VerdictOnly lets a dry run return no object.
	VerdictOnly bool
	// Takeover has a dry run answer as if TakeOverFields had come first.
	Takeover *Takeover
	// OnUnknown is told of the fields that the cluster does not know, which are left out unless it returns an error. It may be nil.
	OnUnknown func(ctx context.Context, object *manifest.Object, fields []string) error
}

// Apply makes an object as the chart's author meant it, provided that it is still as live was read.
// A nil live means that it must not exist. Otherwise the error satisfies IsRace.
//
// Charts are tested with client-side apply, which forgives more than the API server's own. So the object is first put
// as it was meant. If it is refused all the same, it is mended of what the API server names. What no apply can say is merged here.
func (c *Client) Apply(ctx context.Context, desired, live *manifest.Object, o ApplyOptions) (applied *manifest.Object, err error) {
	key := manifest.KeyOf(desired)
	if desired, err = AsMeant(desired, live); err != nil {
		return nil, err
	}
	if o.Takeover != nil {
		o.Takeover = new(*o.Takeover)
		o.Takeover.installer = c.installer
	}
	if key.GroupKind() == manifest.Secret && live != nil {
		applied, err = c.applySecret(ctx, desired, live, o)
	} else if err = checkHeadless(desired, live, o); err == nil {
		applied, err = c.applyMeant(ctx, desired, live, o)
	}
	if key.GroupKind() == manifest.CRD && !o.DryRun && (live == nil || err != nil || applied.GetGeneration() != live.GetGeneration()) {
		c.catalog.invalidate()
	}
	return applied, about("apply", key, err)
}

// AsMeant is merge.AsMeant, with the owners that live names.
func AsMeant(declared, live *manifest.Object) (*manifest.Object, error) {
	if live == nil {
		return merge.AsMeant(declared, nil, merge.Owners{}), nil
	}
	owners, err := ownersIn(live.GetManagedFields())
	if err != nil {
		return nil, about("read the field managers of", manifest.KeyOf(live), err)
	}
	return merge.AsMeant(declared, live, owners), nil
}

// applyMeant may change desired.
func (c *Client) applyMeant(ctx context.Context, desired, live *manifest.Object, o ApplyOptions) (*manifest.Object, error) {
	attempt, empties := o, emptiesMap(desired, live)
	if empties {
		attempt.DryRun, attempt.VerdictOnly = true, true // It only finds what to mend.
	}
	applied, err := c.applyServerSide(ctx, desired, live, attempt)
	for refusal := err; refusal != nil; refusal = err {
		if mended, err := c.mend(ctx, desired, refusal, o); err != nil {
			return nil, err
		} else if !mended {
			break
		}
		applied, err = c.applyServerSide(ctx, desired, live, attempt)
	}
	inheritsFields := live != nil && o.Takeover != nil && o.Takeover.changes(live)
	if isBeyondApply(err) || (live != nil && mayBeCrowded(err)) || (inheritsFields && !IsRace(err)) || (empties && err == nil) {
		return c.applyMerged(ctx, desired, live, o, err)
	}
	return applied, err
}

// emptiesMap is merge.EmptiesMap, with the owners that live names.
func emptiesMap(desired, live *manifest.Object) bool {
	if live == nil {
		return false
	}
	owners, err := ownersIn(live.GetManagedFields())
	return err == nil && merge.EmptiesMap(desired.Object, owners)
}

func (c *Client) applyServerSide(ctx context.Context, desired, live *manifest.Object, o ApplyOptions) (*manifest.Object, error) {
	request := c.rest.Patch(types.ApplyPatchType).Param("fieldValidation", metav1.FieldValidationStrict)
	// Fields conflict before versions do, which would hide that a create has lost a race.
	request.Param("force", strconv.FormatBool(o.Force || live == nil))
	return c.write(ctx, request, desired, conditionalOn(live, desired).Object, o)
}

// write sends a patch to an object, as Helm.
func (c *Client) write(
	ctx context.Context, request *rest.Request, object *manifest.Object, patch any, o ApplyOptions,
) (*manifest.Object, error) {
	request, err := c.aim(ctx, request, object.GroupVersionKind(), manifest.KeyOf(object))
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	if request.Body(body).Param("fieldManager", c.installer); o.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	answer := request.Do(ctx)
	if o.DryRun && o.VerdictOnly {
		return nil, answer.Error()
	}
	return objectIn(answer)
}

// create is a plain one, which needs no more of an object than that it is valid.
func (c *Client) create(ctx context.Context, desired *manifest.Object, options metav1.CreateOptions) (*manifest.Object, error) {
	endpoint, err := c.endpoint(ctx, desired.GroupVersionKind(), desired.GetNamespace())
	if err != nil {
		return nil, err
	}
	object := conditionalOn(nil, desired)
	object.SetResourceVersion("")
	options.FieldManager = c.installer
	created, err := endpoint.Create(ctx, object, options)
	return created, withField(err, object)
}

// CheckCreate reports whether the API server would accept desired if its name were free.
func (c *Client) CheckCreate(ctx context.Context, desired *manifest.Object) error {
	_, err := c.create(ctx, merge.AsMeant(desired, nil, merge.Owners{}), metav1.CreateOptions{DryRun: dryRun})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return about("create", manifest.KeyOf(desired), err)
}

// conditionalOn returns desired with the preconditions for replacing live. It shares all but its metadata.
func conditionalOn(live, desired *manifest.Object) *manifest.Object {
	request := &manifest.Object{Object: maps.Clone(desired.Object)}
	metadata, _ := desired.Object["metadata"].(map[string]any)
	request.Object["metadata"] = maps.Clone(metadata)
	request.SetManagedFields(nil)
	request.SetUID("")
	request.SetResourceVersion(absentVersion)
	if live != nil {
		request.SetUID(live.GetUID())
		request.SetResourceVersion(live.GetResourceVersion())
	}
	return request
}

// checkHeadless refuses a Service that has stopped being headless, as the API server would if the chart named an address.
// Left out, the address is kept as it is, and that is None.
func checkHeadless(desired, live *manifest.Object, o ApplyOptions) error {
	if live == nil || manifest.KindOf(live) != manifest.Service || manifest.Text(live, "spec", "clusterIP") != corev1.ClusterIPNone ||
		manifest.Text(desired, "spec", "clusterIP") != "" || manifest.Field(desired, "spec", "clusterIPs") != nil ||
		manifest.Text(desired, "spec", "type") == string(corev1.ServiceTypeExternalName) {
		return nil
	}
	entries, err := o.entriesOf(live)
	if err != nil {
		return err
	}
	owners, err := ownersIn(entries)
	declared := fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "clusterIP"), fieldpath.MakePathOrDie("spec", "clusterIPs"))
	if err != nil || owners.Helm.Intersection(declared).Empty() {
		return err
	}
	return apierrors.NewInvalid(manifest.Service, live.GetName(),
		field.ErrorList{field.Invalid(field.NewPath("spec", "clusterIP"), "", "field is immutable")})
}

// entriesOf returns the managedFields that an apply would meet.
func (o ApplyOptions) entriesOf(live *manifest.Object) ([]managedEntry, error) {
	if o.Takeover == nil {
		return live.GetManagedFields(), nil
	}
	return o.Takeover.entriesOf(live)
}
