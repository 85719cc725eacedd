package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

// View is one release as a step that only reads may use it. Nothing in it can write.
type View struct {
	Intent      *Intent
	Declaration DeclarationReader
	// Cluster reads where the release runs, with its rights, and Own reads there with Pawl's.
	Cluster, Own cluster.Reader
	*records.Reader
	*Notices
	Now func() time.Time
	// ForCommand is set if Pawl's own rights are those of a person who runs a command.
	ForCommand bool
	// Room is the pass's claim on the memory budget. It is nil where that does not apply.
	Room *budget.Claim
}

// Confirmer returns records.ErrStale if a later operation may have begun.
type Confirmer func(context.Context) error

// ConfirmIntent is Confirm that also checks the declaration, for the writes that no claim protects.
func (v *View) ConfirmIntent(ctx context.Context) error {
	if err := v.Confirm(ctx); err != nil {
		return err
	}
	return v.ConfirmDeclaration(ctx)
}

// ConfirmDeclaration returns records.ErrStale if the declaration has changed or gone.
func (v *View) ConfirmDeclaration(ctx context.Context) error {
	live, err := v.Declaration.Identify(ctx)
	if err == nil && (live.Owner != v.Intent.Owner || live.Generation != v.Intent.Generation) {
		return records.ErrStale
	}
	return err
}

// Place gives each object its namespace. It is repeated as an operation goes on, since CRDs can arrive.
func (v *View) Place(ctx context.Context, objects ...*manifest.Object) error {
	for _, object := range objects {
		if err := v.Cluster.Place(ctx, object, v.Intent.Release.Namespace); err != nil {
			return err
		}
	}
	return nil
}

// Read returns the live form of an object, or nil.
func (v *View) Read(ctx context.Context, object *manifest.Object) (*manifest.Object, error) {
	kind := object.GroupVersionKind()
	if _, err := v.Cluster.Resource(ctx, kind); errors.Is(err, cluster.ErrUnknownKind) {
		kind.Version = "" // It may exist under a version that is served.
	}
	return v.Cluster.GetVersion(ctx, manifest.KeyOf(object), kind.Version)
}

// ReadAll is Read for each of objects. One whose conversion webhook is down comes
// in the version that is stored, since this very operation may be the repair.
func (v *View) ReadAll(ctx context.Context, objects []*manifest.Object) ([]*manifest.Object, error) {
	live := make([]*manifest.Object, len(objects))
	return live, InParallel(len(objects), func(i int) (err error) {
		if live[i], err = v.Read(ctx, objects[i]); cluster.IsConversionFailure(err) {
			live[i], err = v.Cluster.Get(ctx, manifest.KeyOf(objects[i]))
		}
		return err
	})
}

// MaxRaces bounds how often one request is repeated because its object keeps changing.
const MaxRaces = 8

// Fenced sends a request that is based on live, which must have been read before the last confirmation. If the object
// has changed since, it reads it again, confirms again, and repeats the request. So none lands on a later operation's work.
func (v *View) Fenced(ctx context.Context, confirm Confirmer, object, live *manifest.Object, send func(*manifest.Object) error) error {
	for race := 1; ; race++ {
		err := send(live)
		if !cluster.IsRace(err) || race == MaxRaces {
			return err
		}
		if live, err = v.Read(ctx, object); err != nil {
			return err
		}
		if err := confirm(ctx); err != nil {
			return err
		}
	}
}

// parallelRequests bounds what one release has in flight.
const parallelRequests = 8

// InParallel calls do for each index, and lets every call end so that none is left
// in doubt. It returns the error of the lowest index, which keeps reports stable.
func InParallel(count int, do func(i int) error) error {
	if count == 1 {
		return do(0) // A new goroutine would have to grow its stack.
	}
	errs := make([]error, count)
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i := range count {
		group.Go(func() error { errs[i] = fault.Guard(func() error { return do(i) }); return nil })
	}
	_ = group.Wait()
	if errors.Is(errors.Join(errs...), records.ErrStale) {
		return records.ErrStale
	}
	return cmp.Or(errs...)
}

// Diagnose gives a reason and a remedy to an error from the API server.
func (v *View) Diagnose(err error) error {
	switch {
	case cluster.IsUnauthorized(err):
		return fault.Transient(ReasonForbidden, "%w; %s", err, v.howToGrant())
	case fault.ReasonOf(err) != "":
		return err
	case errors.Is(err, cluster.ErrUnknownKind):
		return fault.Transient(ReasonKindMissing, "%w; install its CRD, or use a chart version that suits this cluster", err)
	case cluster.IsFieldConflict(err):
		return fault.Permanent(ReasonFieldConflict, "%w; undo that change, or %s", err, remedy.ForceConflicts)
	case cluster.IsRejected(err):
		return fault.Permanent(ReasonRejected, "%w; correct the chart or its values", err)
	case cluster.IsOverQuota(err):
		return fault.Transient(ReasonRejected, "%w; raise the quota, or ask for less", err)
	case cluster.IsAdmissionRefusal(err):
		return fault.Transient(ReasonRejected, "%w", err)
	}
	return fault.Transient(ReasonClusterUnavailable, "%w", err)
}

// Explain is the text of Diagnose, without secrets.
func (v *View) Explain(err error) string { return v.Secrets.Error(v.Diagnose(err).Error()) }

func (v *View) howToGrant() string {
	switch {
	case v.Intent.HasTargetRights():
		return "grant that to the user that this message names, in the cluster that refused it"
	case v.ForCommand:
		return "grant that to the user that this message names"
	case !v.Intent.IsRestricted():
		return "grant that to Pawl's own account"
	}
	return fmt.Sprintf("this release acts as service account %s, so grant it that with a RoleBinding, or %s",
		v.Intent.Account, remedy.OtherAccount)
}
