package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/writers"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// censusLifetime is how long a writer that was found is believed in without another list.
	censusLifetime = 5 * time.Second
	// agentSilence is twice the lease of Fleet's agent.
	agentSilence = time.Minute
)

// census shares one list of a cluster's writers among the releases that ask at about the same time.
type census struct {
	mutex sync.Mutex
	taken time.Time
	all   []writers.Writer
}

// find takes an absence only from a list that was begun after since.
func (c *census) find(ctx context.Context, in *Engine, since time.Time, matches func(writers.Writer) bool) (*writers.Writer, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.taken.Before(since) && (time.Since(c.taken) > censusLifetime || !slices.ContainsFunc(c.all, matches)) {
		began := time.Now()
		all, err := in.listWriters(ctx)
		if err != nil {
			return nil, err
		}
		c.taken, c.all = began, all
	}
	if i := slices.IndexFunc(c.all, matches); i >= 0 {
		return &c.all[i], nil
	}
	return nil, nil
}

func (e *Engine) listWriters(ctx context.Context) (all []writers.Writer, err error) {
	for _, kind := range writers.Kinds {
		err := e.eachServed(ctx, kind, "", func(object *manifest.Object) {
			if writer, atWork := writers.Of(object); atWork && (e.local != nil || e.Serves == nil || !e.Serves(object)) {
				all = append(all, writer)
			}
		})
		if err != nil && !cluster.IsObstructed(err) {
			return nil, err
		}
	}
	return all, nil
}

// eachServed lists a kind with Pawl's own rights. For one that the cluster lacks it sends no request.
func (e *Engine) eachServed(ctx context.Context, kind schema.GroupKind, namespace string, visit func(*manifest.Object)) error {
	own, err := e.Cluster.As(cluster.Account{})
	if err != nil {
		return err
	}
	snapshot, err := own.Snapshot(ctx)
	if err != nil || !slices.ContainsFunc(snapshot.APIVersions, func(api string) bool {
		return strings.HasPrefix(api, kind.Group+"/") && strings.HasSuffix(api, "/"+kind.Kind)
	}) {
		return err
	}
	return own.Each(ctx, kind.WithVersion(""), namespace, "", func(object *manifest.Object) error {
		visit(object)
		return nil
	})
}

// findOtherWriter names another controller that keeps the release, with the remedy, or returns "".
// Whoever else writes leaves a head that is not this declaration's, so an ordinary upgrade need not look.
func (p *pass) findOtherWriter(ctx context.Context, history records.History) (string, error) {
	head := history.Head()
	if p.rival != "" || (head.Stamped() && head.Stamp.Owner == p.intent.Owner) {
		return "", nil
	}
	writer, err := p.findWriter(ctx)
	if err != nil {
		return "", err
	}
	if writer != nil {
		return fmt.Sprintf("Helm release %s is kept by %s, for %s; delete this declaration, which leaves the release. To take it from the %s, %s",
			p.intent.Release, writer.Controller, writer.Key, writer.Kind, writer.Remedy), nil
	}
	if len(history) == 0 || head.Stamped() {
		return "", nil
	}
	return p.findFleetAgent(ctx, head)
}

func (p *pass) findWriter(ctx context.Context) (*writers.Writer, error) {
	intent := p.intent
	keeps := func(writer writers.Writer) bool {
		// The front ends of these know when the controller that Pawl replaces is still running.
		replaced := writer.Kind == intent.Owner.Kind || writer.GroupKind() == intent.Replaces
		return !replaced && writer.Keeps(intent.Release)
	}
	if intent.Remote == nil {
		return p.Hub.writers.find(ctx, p.Engine, p.began, keeps)
	}
	if writer, err := new(census).find(ctx, p.Engine, p.began, keeps); writer != nil || err != nil {
		return writer, err
	}
	secret := types.NamespacedName{Namespace: intent.Owner.Namespace, Name: intent.Remote.Secret}
	return p.Hub.writers.find(ctx, p.home(), p.began, func(writer writers.Writer) bool { return writer.KeepsThrough(secret, intent.Release) })
}

// findFleetAgent goes by the head and the agent's lease, since the BundleDeployments of a downstream cluster are in Fleet's hub.
func (p *pass) findFleetAgent(ctx context.Context, head records.Entry) (string, error) {
	record, err := p.load(ctx, head)
	if err != nil {
		return "", ignore(err, fault.IsPermanent) // Whatever needs a damaged record reports it.
	}
	notes := chartAnnotations(record)
	namespace := notes["fleet.cattle.io/agent-namespace"]
	// A bundle that keeps its resources may have been removed, which is how a person takes a release from Fleet.
	if namespace == "" || (notes["fleet.cattle.io/keep-resources"] == "true" && p.intent.Replaces != writers.BundleDeployment) {
		return "", nil
	}
	own, err := p.Cluster.As(cluster.Account{})
	if err != nil {
		return "", err
	}
	lease, err := own.Get(ctx, manifest.Key{Group: "coordination.k8s.io", Kind: "Lease", Namespace: namespace, Name: "fleet-agent"})
	if lease == nil {
		return "", ignore(err, cluster.IsUnauthorized)
	}
	renewed, _ := time.Parse(time.RFC3339, manifest.Text(lease, "spec", "renewTime")) // A lease without one is not held.
	if manifest.Text(lease, "spec", "holderIdentity") == "" || time.Since(renewed) > agentSilence {
		return "", nil
	}
	return fmt.Sprintf("Helm release %s is kept by Fleet's agent, for bundle %s; scale fleet-agent in namespace %s of that cluster to zero, "+
		"or set keepResources on the bundle and then remove it", p.intent.Release, notes[fleetBundleAnnotation], namespace), nil
}

func chartAnnotations(record *records.Record) map[string]string {
	var stored struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(record.Chart, &stored) // A chart that cannot be read has none.
	return stored.Metadata.Annotations
}

func anotherControllerWrites(f facts) decision {
	switch deleting := f.intent.Deleting(); {
	case f.intent.OtherWriter != "" && (!deleting || f.spared == ""):
		return report(release.Stalled, release.ReasonOtherWriter, "%s", f.intent.OtherWriter).again(rivalRecheck)
	case f.intent.OtherWriter != "":
		return do(actLetGo, "%s", f.spared)
	case f.otherWriter != "" && deleting:
		return do(actLetGo, "another controller keeps it")
	case f.otherWriter != "":
		return report(release.Stalled, release.ReasonOtherWriter, "%s", f.otherWriter).again(rivalRecheck)
	}
	return decision{}
}
