package ui

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kube/objectdiff"
	"pawl.dev/pawl/internal/release/evidence"
	"pawl.dev/pawl/internal/release/records"
	"pawl.dev/pawl/internal/report"
)

const readTimeout = 30 * time.Second

// answer is what the page gets for one release.
type answer struct {
	Revisions     []report.Revision   `json:"revisions,omitempty"`
	Objects       []evidence.Object   `json:"objects,omitempty"`
	Events        []records.Event     `json:"events,omitempty"`
	Kept          []report.Kept       `json:"kept,omitempty"`
	Notes         string              `json:"notes,omitempty"`
	NotesWithheld bool                `json:"notesWithheld,omitempty"`
	Blocking      []report.Trouble    `json:"blocking,omitempty"`
	Next          []suggestion        `json:"next,omitempty"`
	Changes       []objectdiff.Change `json:"changes,omitempty"`
	// Caveats are the notes of pawl why.
	Caveats []string `json:"caveats,omitempty"`
	// Gap says what could not be read. The rest still holds.
	Gap string `json:"gap,omitempty"`
}

type suggestion struct {
	Command string `json:"command"`
	Purpose string `json:"purpose"`
}

// aboutRelease serves what read finds, and redacts its error.
func (s *Server) aboutRelease(read func(*http.Request, *report.Release) (answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
		defer cancel()
		front := s.fronts[r.PathValue("kind")]
		key := client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
		if shown := s.options.Scope.Namespace; front == nil || (shown != "" && shown != key.Namespace) {
			http.Error(w, "this run of pawl ui does not show that kind or namespace", http.StatusNotFound)
			return
		}
		var about *report.Release
		object := front.Kind().NewObject()
		err := s.cluster.API.Get(ctx, key, object)
		if err == nil {
			about, err = s.cluster.Open(ctx, report.NewDeclaration(front, object))
		}
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		found, err := read(r.WithContext(ctx), about)
		if err != nil {
			found.Gap = about.Redactor().Error(err.Error())
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(found) // It fails only if the page has gone.
	}
}

// statusOf never passes on the cluster's 401, which the page would take to be about its own token.
func statusOf(err error) int {
	switch {
	case isAbsent(err):
		return http.StatusNotFound
	case apierrors.IsForbidden(err):
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

func (s *Server) detail(r *http.Request, about *report.Release) (found answer, _ error) {
	ctx := r.Context()
	// The history and then the objects teach the redactor what the later texts must not show.
	var historyErr, objectsErr, notesErr, keptErr error
	found.Revisions, historyErr = about.Revisions(ctx)
	found.Objects, objectsErr = about.Objects(ctx)
	found.Notes, found.NotesWithheld, notesErr = about.Notes(ctx)
	found.Events = about.Events(ctx)
	found.Kept, keptErr = about.Kept(ctx)
	if !about.Ready || about.Drifted {
		why := s.cluster.Explain(ctx, about.Declaration)
		found.Blocking, found.Caveats = why.Blocking, why.Notes
		for _, advice := range why.Next {
			found.Next = append(found.Next, suggestion{s.options.Spell(advice.Command...), advice.Purpose})
		}
	}
	return found, cmp.Or(historyErr, objectsErr, notesErr, keptErr)
}

func diff(r *http.Request, about *report.Release) (found answer, err error) {
	from, fromErr := strconv.Atoi(r.FormValue("from"))
	to, toErr := strconv.Atoi(r.FormValue("to"))
	if fromErr != nil || toErr != nil {
		return found, errors.New("from and to must be the numbers of revisions")
	}
	found.Changes, err = about.Compare(r.Context(), from, to)
	return found, err
}
