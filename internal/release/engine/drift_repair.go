package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/drift"
	"pawl.dev/pawl/internal/release/records"
)

// repairAll puts back what has drifted. The head and the declaration must have been confirmed since the inspections.
func (p *pass) repairAll(ctx context.Context, v *vigil, writer *writer, inspections []*inspection) error {
	var repaired []string
	defer func() {
		if len(repaired) > 0 {
			p.announce(release.EventDriftCorrected, "put back as in revision %d: %s", p.history.Head().Revision, release.Listed(repaired, "; "))
		}
	}()
	for _, found := range inspections {
		if !found.drifted() || found.standoff != "" {
			p.note(ctx, v, found)
			continue
		}
		text := found.String()
		if done, err := p.repairInTurn(ctx, v, writer, found); err != nil {
			return err
		} else if done {
			repaired = append(repaired, text)
		}
	}
	if !p.memory.HasSuspects() {
		return nil
	}
	// A create cannot be fenced, so it counts only if the head has outlived it.
	if err := p.confirm(ctx); err != nil {
		return err
	}
	for _, found := range inspections {
		if found.live != nil {
			p.memory.clear(manifest.KeyOf(found.object))
		}
	}
	return nil
}

// repairInTurn repairs one object, unless someone keeps changing it and its turn has not come.
func (p *pass) repairInTurn(ctx context.Context, v *vigil, writer *writer, found *inspection) (done bool, err error) {
	key, text, last := manifest.KeyOf(found.object), found.String(), v.findings[manifest.KeyOf(found.object)]
	var author string
	var edit uint64
	for _, change := range found.changes {
		author = cmp.Or(author, change.By)
	}
	if found.comparison != nil {
		edit = found.comparison.Edit(found.changes)
	}
	fight := cmp.Or(v.fights[key], &drift.Fight{})
	if pause := fight.Pause(time.Now()); pause > 0 {
		v.tracker.Drop(key)
		v.findings[key] = finding{reason: release.ReasonContested, again: time.Now().Add(pause), text: p.printable(fmt.Sprintf(
			"%s, and %s keeps doing that, so Pawl repairs it less and less often; stop that, or add it to drift.ignore", text, cmp.Or(author, "something")))}
		return false, nil
	}
	applied, err := p.repair(ctx, writer, found)
	switch {
	case errors.Is(err, records.ErrStale):
		return false, err
	case err != nil:
		p.note(ctx, v, found)
		v.findings[key] = p.failedRepair(last, text, err)
		return false, nil
	case applied == nil:
		p.note(ctx, v, found)
		return false, nil
	}
	fight.Repaired(time.Now(), edit, author)
	v.fights[key], found.live = fight, applied
	if delete(v.findings, key); v.tracker.Expect(ctx, found.object, applied, found.scope.Attention(found.object)) != nil {
		v.findings[key] = finding{again: time.Now().Add(firstDriftRetry)}
	}
	return true, nil
}

// repair returns the object as it has written it, or nil if a second look found nothing to write. It never deletes.
func (p *pass) repair(ctx context.Context, writer *writer, found *inspection) (applied *manifest.Object, err error) {
	inspected := true
	err = p.fenced(ctx, p.confirmIntent, found.object, found.live, func(live *manifest.Object) (err error) {
		if !inspected {
			if err := p.inspect(ctx, writer, found, live); err != nil || !found.drifted() || found.standoff != "" {
				return err
			}
		}
		inspected = false
		if live == nil {
			p.memory.intent = p.intent
			applied, err = p.create(ctx, p.marked(found.object), true)
			return err
		}
		if err := p.checkCRDRepair(ctx, live, found.comparison.Desired); err != nil {
			return err
		}
		taken, err := p.client.Confiscate(ctx, live, found.comparison.Additions)
		if err != nil {
			return err
		}
		applied, err = p.client.Apply(ctx, found.comparison.Desired, taken, cluster.ApplyOptions{Force: true, Lenient: true})
		if err != nil && !cluster.IsRace(err) {
			// Left with Helm, an addition that cannot go would fail the next upgrade too.
			if returned, giveErr := p.client.GiveBack(ctx, live, taken); giveErr == nil {
				found.live = returned
			}
		}
		return err
	})
	return applied, err
}

func (p *pass) failedRepair(last finding, text string, err error) finding {
	// The server's own message is left out, because it quotes whole specs.
	if fields := cluster.ImmutableFields(err); fields != nil {
		return finding{reason: release.ReasonRepairFailed, text: p.printable(fmt.Sprintf(
			"%s, and cannot be repaired, because %s is immutable; delete the object to have it created anew, or add the field to drift.ignore", text, strings.Join(fields, " and ")))}
	}
	if last.reason != release.ReasonRepairFailed {
		last.tries = 0 // The first try may have come just before its CRD was served again.
	}
	return p.setBack(last, release.ReasonRepairFailed, text+", and cannot be repaired", err)
}
