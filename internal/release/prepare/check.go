package prepare

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/gate"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/remedy"
)

// Checked is what the checks of a draft have found.
type Checked struct {
	// Seen holds the live form of each object, which spares the first apply a second read.
	Seen []*manifest.Object
	// Settled marks the objects that need no apply unless someone has changed them.
	Settled map[manifest.Key]bool
	// LeftCRDs marks the CRDs of the manifest that stay as they are.
	LeftCRDs map[manifest.Key]bool
	CRDs     CRDFolder
	// Namespace is the one to create, or nil.
	Namespace *manifest.Object

	trial *trial
}

// checker finds what would make a draft fail, before it costs a revision.
type checker struct {
	*release.View
	draft *Draft
}

func (c *checker) policy() release.Policy { return c.Intent.PolicyFor(c.draft.Operation.Verb) }

// Check fills in a draft's Checked. placed may be nil.
func (d *Drafter) Check(ctx context.Context, draft *Draft, placed *PlacedCRDs) (err error) {
	c := &checker{d.View, draft}
	if err := c.readCRDs(ctx, placed); err != nil {
		return err
	}
	if err := c.checkContent(draft.request.Values); err != nil {
		return err
	}
	if err := d.PlaceManifest(ctx, draft.Revision); err != nil {
		return err
	}
	past := NewCRDHistory(d.View, d.History, draft.Revision, draft.Operation)
	// Once a revision is claimed, the declared source may be a later one's, so only here is an earlier chart fetched.
	past.files, past.fetch = draft.CRDs.Desired, d.fetchCRDs
	if err := c.assumeCRDs(ctx, past); err != nil {
		return err
	}
	if err := c.judgeCRDs(ctx, past); err != nil {
		return err
	}
	if err := c.checkObjects(ctx); err != nil {
		return err
	}
	if err := c.checkNamespaced(ctx); err != nil {
		return err
	}
	accepted, err := c.look(ctx)
	if err != nil {
		return err
	}
	earlier, err := d.PlacedObjectsOf(ctx, draft.parsed, d.History.Live())
	if err != nil {
		return err
	}
	if err := c.checkOwnership(ctx, manifest.KeysOf(earlier), past); err != nil {
		return err
	}
	if err := c.checkCRDs(ctx, earlier); err != nil {
		return err
	}
	if err := CheckScaleDown(ctx, d.View, draft); err != nil {
		return err
	}
	return draft.Blame(d.Intent, c.dryRun(ctx, earlier, c.markSettled(earlier), accepted))
}

// Blame adds to the refusal of an object the CRDs that may be its cause.
func (d *Draft) Blame(intent *release.Intent, refusal error) error {
	if foreign := d.Operation.ForeignCRDs; cluster.IsRejected(refusal) && len(foreign) > 0 {
		return fault.Permanent(release.ReasonRejected, "%w; %s", refusal, intent.ExplainForeignCRDs(foreign))
	}
	return refusal
}

// checkCRDs looks at the CRDs among the templates and hooks, and notes on the operation those that are another's.
func (c *checker) checkCRDs(ctx context.Context, earlier []*manifest.Object) error {
	draft := c.draft
	hooks, foreign := manifest.OnlyCRDs(c.dueHooks()), slices.Clone(draft.CRDs.foreign)
	staying := slices.Concat(draft.Objects, draft.CRDs.Desired, manifest.OnlyCRDs(draft.HookObjects()))
	if err := gate.ForUpgrade(c.View, staying).CheckDroppedCRDs(ctx, earlier); err != nil {
		return err
	}
	past := NewCRDHistory(c.View, c.History, draft.Revision, draft.Operation)
	live, err := c.ReadAll(ctx, hooks)
	for i := 0; i < len(hooks) && err == nil; i++ {
		var verdict crdVerdict
		if live[i] != nil {
			verdict, err = past.judgeHook(ctx, hooks[i], live[i])
		}
		if verdict == leaveForeignCRD {
			foreign = append(foreign, hooks[i].GetName())
		}
	}
	if err != nil {
		return err
	}
	slices.Sort(foreign)
	draft.Operation.ForeignCRDs = slices.Compact(foreign)
	draft.LeftCRDs, err = past.ToLeave(ctx, draft.Seen)
	return err
}

// hookSteps are the steps that fire hooks.
var hookSteps = []records.Step{records.PreHooks, records.PostHooks, records.Test}

func (c *checker) dueHooks() []*manifest.Object { return c.hooksIn(hookSteps...) }

// hooksIn leaves out those that a person has chosen to pass over.
func (c *checker) hooksIn(steps ...records.Step) (objects []*manifest.Object) {
	for _, step := range steps {
		for _, hook := range c.draft.HooksFor(c.draft.Operation, step) {
			if !hook.IsAmong(c.draft.Operation.SkipHooks) {
				objects = append(objects, hook.Object)
			}
		}
	}
	return objects
}

// markSettled returns the objects that the one deployed revision has in the same way.
// It leaves unsettled those whose fields change hands, since an apply must then remove some.
func (c *checker) markSettled(earlier []*manifest.Object) (unchanged map[manifest.Key]bool) {
	if len(c.History.Live()) != 1 || c.History.Head().Status != records.Deployed {
		return nil
	}
	deployed, options := map[manifest.Key]*manifest.Object{}, c.draft.Operation.Options
	for _, object := range earlier {
		deployed[manifest.KeyOf(object)] = object
	}
	unchanged, c.draft.Settled = map[manifest.Key]bool{}, map[manifest.Key]bool{}
	for i, object := range c.draft.Objects {
		key, live := manifest.KeyOf(object), c.draft.Seen[i]
		unchanged[key] = manifest.Equal(object, deployed[key])
		changesHands := live == nil || options.Replace || cluster.ChangesHands(live, c.Intent.FieldManager, options.Predecessor)
		c.draft.Settled[key] = unchanged[key] && !changesHands
	}
	return unchanged
}

// checkObjects looks at the objects that this operation will write, without the cluster's help.
func (c *checker) checkObjects(ctx context.Context) error {
	if err := c.checkHooks(); err != nil {
		return err
	}
	if err := c.Place(ctx, c.dueHooks()...); err != nil {
		return err
	}
	return c.checkKinds(ctx)
}

func (c *checker) checkHooks() error {
	for _, step := range hookSteps {
		for _, hook := range c.draft.HooksFor(c.draft.Operation, step) {
			if hook.Flaw != nil && !hook.IsAmong(c.draft.Operation.SkipHooks) {
				return hook.Flaw
			}
		}
	}
	return nil
}

// checkNamespaced keeps a release that is confined to its namespace from having objects outside it.
// crds/ has its own setting.
func (c *checker) checkNamespaced(ctx context.Context) error {
	if !c.Intent.ForceNamespace {
		return nil
	}
	objects := c.draft.Everything()
	if err := c.Place(ctx, objects...); err != nil {
		return err
	}
	for _, object := range objects {
		if object.GetNamespace() != c.Intent.Release.Namespace {
			return fault.Permanent(release.ReasonRejected,
				"%s cannot be put in a namespace; leave it out of the chart, or turn off forceNamespace", manifest.KeyOf(object))
		}
	}
	return nil
}

// missingNamespace returns the namespace to create, or nil.
func (c *checker) missingNamespace(ctx context.Context) (*manifest.Object, error) {
	besideDeclaration := c.Intent.Release.Namespace == c.Intent.Owner.Namespace && c.Intent.Remote == nil
	holdsRecords := len(c.History) > 0 && c.Intent.Location().Namespace == c.Intent.Release.Namespace
	if holdsRecords || (besideDeclaration && !c.Intent.InFile()) {
		return nil, nil
	}
	name := c.Intent.Release.Namespace
	_, err := c.Cluster.Namespace(ctx, name)
	switch {
	case apierrors.IsForbidden(err) && (!c.Intent.CreateNamespace || besideDeclaration):
		return nil, nil // An account may use a namespace that it cannot read.
	case apierrors.IsNotFound(err) && !c.Intent.CreateNamespace:
		return nil, fault.Transient(release.ReasonNamespaceMissing,
			"namespace %s does not exist; create it, or %s", name, remedy.CreateNamespace)
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return nil, err
	}
	namespace := &manifest.Object{}
	namespace.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: manifest.Namespace.Kind})
	namespace.SetName(name)
	manifest.SetLabel(namespace, "name", name)
	if manifest.KeysOf(c.draft.Objects)[manifest.KeyOf(namespace)] {
		c.Intent.Release.Own(namespace) // Or a try that ends before the claim would leave it as another's.
	}
	return namespace, nil
}
