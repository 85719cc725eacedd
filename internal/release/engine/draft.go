package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// The values of a record's apply_method, which the helm CLI follows.
const appliedServerSide, appliedClientSide = "ssa", "csa"

// draft is the next revision, rendered but neither checked nor claimed.
type draft struct {
	operation *records.Operation
	request   render.Request
	rendered  *render.Result
	plan      *plan
	encoded   records.Encoded
}

// newDraft uses the pass's own lookup if it is given none.
func (p *pass) newDraft(ctx context.Context, chart *chart, lookup render.LookupFunc) (*draft, error) {
	operation, err := p.newOperation(ctx, chart)
	if err != nil {
		return nil, err
	}
	config, err := p.valuesToDeploy(ctx)
	if err != nil {
		return nil, err
	}
	if operation.SecretValues = p.intent.HasSecretValues(); operation.SecretValues && operation.ReusesValues {
		p.secrets.AddValues(config) // Any of them may have come from that Secret.
	}
	next := &draft{operation: operation}
	next.request = render.Request{Revision: p.history.Head().Revision + 1, IsInstall: operation.Verb == records.Install, Values: config, Lookup: lookup}
	var trace *redact.Trace
	if next.rendered, trace, err = p.renderAndTrace(ctx, chart, next.request); err != nil {
		return nil, err
	}
	next.plan, next.encoded, err = p.newRevision(ctx, next.rendered, trace, config, operation)
	return next, err
}

// render completes a request that has its revision and values.
func (p *pass) render(ctx context.Context, chart *chart, request render.Request) (*render.Result, error) {
	snapshot, err := p.client.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	request.Chart, request.ReleaseName, request.Namespace = chart.archive, p.intent.Release.Name, p.intent.Release.Namespace
	request.Capabilities = render.Capabilities{
		KubeVersion: snapshot.Version.GitVersion, Major: snapshot.Version.Major, Minor: snapshot.Version.Minor, APIVersions: snapshot.APIVersions,
	}
	if request.Patches = p.intent.Patches; request.Lookup == nil {
		request.Lookup = p.lookup
	}
	request.Kustomization, request.ForceNamespace = (*render.Kustomization)(p.intent.Kustomization), p.intent.ForceNamespace
	request.SkipCRDs, request.SkipSchemaValidation = p.skipsCRDs(), request.SkipSchemaValidation || p.intent.SkipSchemaValidation
	if remote := p.memory.remote; remote != nil {
		// A render holds its process while it waits for a lookup, so a slow cluster may have only one.
		remote.Rendering.Lock()
		defer remote.Rendering.Unlock()
		if err := remote.Reachable(); err != nil {
			return nil, records.ErrStale // The next look says why.
		}
	}
	return p.Renderer.Render(ctx, request)
}

// newRevision builds the record that a claim will create.
func (p *pass) newRevision(
	ctx context.Context, rendered *render.Result, trace *redact.Trace, config values.Values, operation *records.Operation,
) (*plan, records.Encoded, error) {
	record := &records.Record{Chart: rendered.StoredChart, Manifest: rendered.Manifest, Hooks: rendered.Hooks, Trace: trace}
	record.Info.Notes = rendered.Notes
	if len(config) > 0 {
		record.Config, _ = json.Marshal(config) // Their digest was made in the same way.
	}
	texts := []string{string(record.Config), record.Manifest, record.Info.Notes}
	for _, hook := range record.Hooks {
		texts = append(texts, hook.Manifest)
	}
	record.Secrets = p.secrets.Occurring(texts)
	prepared, encoded, err := p.followHead(ctx, record, operation)
	if errors.Is(err, records.ErrTooLarge) {
		var largest []string
		for _, file := range rendered.LargestFiles {
			largest = append(largest, fmt.Sprintf("%s (%d KiB)", file.Name, file.Bytes>>10))
		}
		err = fault.Permanent(release.ReasonRecordTooLarge, "%w; the largest files are %s; shrink them, leave them out with .helmignore, or split the chart",
			err, strings.Join(largest, ", "))
	}
	return prepared, encoded, err
}

// followHead completes a record as the pending revision after the head.
func (p *pass) followHead(ctx context.Context, record *records.Record, operation *records.Operation) (*plan, records.Encoded, error) {
	head, words := p.history.Head(), wordings[operation.Verb]
	record.Name, record.Namespace, record.Revision = p.intent.Release.Name, p.intent.Release.Namespace, head.Revision+1
	if record.ApplyMethod = appliedServerSide; operation.Options.ClientSide || p.intent.RecordClientSide {
		record.ApplyMethod = appliedClientSide
	}
	record.Info.Status, record.Info.Description = words.pending, describe(words.underway, record)
	record.Info.LastDeployed = time.Now()
	record.Info.FirstDeployed = record.Info.LastDeployed
	if len(p.history) > 0 && head.Status != records.Uninstalled {
		base, err := p.load(ctx, head)
		if err != nil {
			return nil, records.Encoded{}, err
		}
		record.Info.FirstDeployed = base.Info.FirstDeployed
	}
	prepared, err := p.newPlanWith(manifest.Parsed{}, record)
	if err != nil {
		return nil, records.Encoded{}, err
	}
	encoded, err := records.Encode(record)
	if errors.Is(err, records.ErrTooLarge) && record.Trace != nil && len(record.Trace.Objects) > 0 {
		record.Trace = &redact.Trace{Failed: true} // It hides more, and takes no room.
		encoded, err = records.Encode(record)
	}
	return prepared, encoded, err
}
