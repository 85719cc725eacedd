package engine

import (
	"context"
	"slices"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release/records"
)

// notesAreDue brings up to date what the declaration and the records must say for later accidents to be recognised.
func notesAreDue(f facts) decision {
	if f.tidied || !f.owned() || !f.intent.HasFinalizer {
		return decision{}
	}
	if f.intent.ClusterID != f.clusterID() || f.lossIsOver() || f.stampLacksHub() || f.history.Head().LacksGist || len(f.unmarkedInstalls()) > 0 {
		return do(actNote, "a note is out of date")
	}
	return decision{}
}

func (f facts) lossIsOver() bool {
	return f.intent.RecordsLost != "" && len(f.history.Live()) > 0 && !f.history.LacksHead()
}

func (f facts) stampLacksHub() bool {
	return f.whereabouts.hub != "" && !f.intent.InFile() && f.history.LastStamp().Hub.UID != f.whereabouts.hub
}

// unmarkedInstalls returns the failed installs that would be taken for the last word if the head were deleted.
func (f facts) unmarkedInstalls() records.History {
	if head := f.history.Head(); head.Status != records.Deployed || head.Operation == nil || head.Operation.Verb != records.Install {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.history), func(entry records.Entry) bool { return entry.Status != records.Failed || entry.Followed })
}

func (p *pass) writeNotes(ctx context.Context) error {
	now := p.facts()
	for _, entry := range now.unmarkedInstalls() {
		if err := p.wrote(p.store.MarkFollowed(ctx, entry)); err != nil {
			return err
		}
	}
	if now.lossIsOver() {
		if err := p.annotate(ctx, v1alpha1.RecordsLostAnnotation, &p.intent.RecordsLost, ""); err != nil {
			return err
		}
	}
	if err := p.noteCluster(ctx); err != nil {
		return err
	}
	if now.stampLacksHub() {
		return p.wrote(p.store.Save(ctx, p.restamped()))
	}
	if head := p.history.Head(); head.LacksGist {
		return p.wrote(p.store.Save(ctx, head))
	}
	return nil
}

// annotate sets an annotation of the declaration, and the field of the intent that it is read into.
func (p *pass) annotate(ctx context.Context, annotation string, field *string, value string) error {
	if *field == value {
		return nil
	}
	if err := p.declaration.Note(ctx, annotation, value); err != nil {
		return err
	}
	*field = value
	return nil
}
