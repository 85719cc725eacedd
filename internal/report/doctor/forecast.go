package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds/flux"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/prepare"
	"pawl.dev/pawl/internal/report"
)

// Takeover says what Pawl would do in place of Flux's helm-controller.
type Takeover struct {
	// Flags are those that the forecasts assume, and Command prints the manifests of a Pawl that has them.
	Flags        []string   `json:"flags"`
	Command      string     `json:"command"`
	HelmReleases []Forecast `json:"helmReleases"`
}

// Verdict is a forecast in one word. Programs rely on the words.
type Verdict string

// The verdicts.
const (
	NoRevision  Verdict = "NoRevision"
	NewRevision Verdict = "NewRevision"
	Uninstall   Verdict = "Uninstall"
	Refused     Verdict = "Refused"
	NotServed   Verdict = "NotServed"
	Unknown     Verdict = "Unknown"
)

// Forecast is that for one HelmRelease.
type Forecast struct {
	Subject manifest.Key `json:"subject"`
	Verdict Verdict      `json:"verdict"`
	Reason  fault.Reason `json:"reason,omitempty"`
	Why     string       `json:"why"`
	// Suspended is set if none of this happens before it is resumed.
	Suspended bool `json:"suspended,omitempty"`
	// Changes and Hooks name the objects that an operation would change, and the hooks that it would run.
	Changes []manifest.Key `json:"changes,omitempty"`
	Hooks   []manifest.Key `json:"hooks,omitempty"`
	// Command shows more.
	Command string `json:"command,omitempty"`
}

// Rehearse starts the engine as a controller with some settings would run it, but unable to write.
type Rehearse func(flux.Settings) (Rehearsal, error)

// Rehearsal is that engine. It is safe for concurrent use.
type Rehearsal interface {
	// Foresee is the preview of pawl diff. Its error has no fault.Reason if it is only the user who lacks a right.
	Foresee(ctx context.Context, declared report.Declaration) (*prepare.Preview, error)
	Close()
}

// inconclusive are the reasons that need not hold for a controller inside the cluster, or a moment later.
var inconclusive = []fault.Reason{
	"", source.ReasonSourceUnavailable, release.ReasonClusterUnavailable, release.ReasonClusterUnreachable,
	release.ReasonKubeConfigInvalid, release.ReasonForeignOperation,
}

func (f *fluxCheck) forecast(ctx context.Context) {
	awaiting := slices.DeleteFunc(slices.Clone(f.helmReleases), func(declared report.Declaration) bool {
		return !f.covers(declared.Namespace) || (declared.ServedByPawl() && f.stillRuns == "")
	})
	if len(awaiting) == 0 || f.Rehearse == nil {
		return
	}
	settings := f.settings()
	rehearsal, err := f.Rehearse(settings)
	if err != nil {
		f.miss("What a takeover from helm-controller would do", err)
		return
	}
	defer rehearsal.Close()
	forecasts := report.Each(awaiting, func(declared report.Declaration) Forecast {
		forecast := Forecast{Subject: declared.Key(), Suspended: declared.Suspended}
		if !settings.Covers(declared.Object.(*helmv2.HelmRelease)) {
			forecast.Verdict, forecast.Why = NotServed, "--shard-selector or --watch-all-namespaces leaves it out"
		} else if forecast.fillIn(rehearsal.Foresee(ctx, declared)); forecast.Verdict == NewRevision || forecast.Verdict == Uninstall {
			forecast.Command = f.Spell(report.Command(declared.Summary, "diff")...)
		}
		return forecast
	})
	f.result.Takeover = &Takeover{Flags: settings.Flags(), Command: f.manifests(settings), HelmReleases: forecasts}
}

// settings are the user's, or else those of the Pawl that is waiting for its turn, or else helm-controller's.
func (f *fluxCheck) settings() flux.Settings {
	given := f.Flux
	if given.Namespace = ""; given.Given() {
		return f.setup.Complete(flux.Settings{Options: given})
	} else if f.setup.Pawl.ServesFlux() {
		return f.setup.Pawl.Settings
	}
	settings, remarks := f.setup.Successor(f.objects())
	f.result.Notes = append(f.result.Notes, remarks...)
	return settings
}

func (f *Forecast) fillIn(plan *prepare.Preview, err error) {
	if err != nil {
		if f.Verdict, f.Reason, f.Why = Refused, fault.ReasonOf(err), err.Error(); slices.Contains(inconclusive, f.Reason) {
			f.Verdict = Unknown
		}
		return
	}
	switch f.Verdict, f.Why = NewRevision, plan.Why; plan.Action {
	case prepare.PlanNothing, prepare.PlanAdopt, prepare.PlanResume:
		f.Verdict = NoRevision
		return
	case prepare.PlanUninstall:
		f.Verdict = Uninstall
	}
	if was, next := plan.CurrentChart, plan.Chart; was.Name != "" && (was.Name != next.Name || was.Version != next.Version) {
		f.Why += fmt.Sprintf(": it has chart %s %s, and the source has %s %s", was.Name, was.Version, next.Name, next.Version)
	}
	if len(plan.Refusals) > 0 {
		f.Why += "; it is likely to fail: " + strings.Join(plan.Refusals, "; ")
	}
	for _, change := range plan.Changes {
		f.Changes = append(f.Changes, change.Key)
	}
	for _, hook := range plan.Hooks {
		f.Hooks = append(f.Hooks, hook.Key)
	}
}
