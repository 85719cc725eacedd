package differential

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// story is what is done to a public chart, from its install to its uninstall.
type story struct {
	acts []act
	// adopted has Pawl play it a second time, taking over from Helm 3 after the install.
	adopted bool
}

type act struct {
	name string
	// chart is set if the act deploys one.
	chart chart
	do    func(*h.Env, player) error
}

type player interface {
	installer
	rollBack(e *h.Env, revision string) error
}

func (c *helmCLI) rollBack(e *h.Env, revision string) error {
	return c.run(e, "", "rollback", releaseName, revision, "--wait")
}

func (pawl) rollBack(e *h.Env, revision string) error {
	_, err := h.Run("", h.Pawl, "rollback", releaseName, revision, "--namespace="+e.Namespace, "--timeout="+h.Patience.String())
	return err
}

func deploys(name string, chart chart, values string) act {
	return act{name, chart, func(e *h.Env, p player) error { return p.deploy(e, chart, options{values: values, deleteData: true}) }}
}

const changeOfValues = "change of values"

var (
	rollsBack  = act{name: "rollback", do: func(e *h.Env, p player) error { return p.rollBack(e, "1") }}
	uninstalls = act{name: "uninstall", do: func(e *h.Env, p player) error { return p.uninstall(e) }}
)

// life holds the facts after each act of a story, up to the first that failed.
type life []facts

// trial plays a story several times. All use one namespace, because charts put its name into checksums and certificates.
type trial struct {
	story
	t      *testing.T
	env    *h.Env
	trace  *trace
	census census
	// byHelm is filled on demand, since Helm 3 is needed only where Helm 4 fails or disagrees with Pawl.
	byHelm map[*helmCLI]life
	// random holds the paths on which Helm 4 has disagreed with itself.
	random map[string]bool
	// replayed says that Helm 4 has played this story twice.
	replayed bool
}

func newTrial(t *testing.T, s story, unmarked []string, random map[string]bool) *trial {
	e := h.New(t)
	for _, a := range s.acts {
		if a.chart.path != "" {
			archive, err := os.ReadFile(a.chart.path)
			e.Must(err)
			e.Repo.Add(a.chart.name, a.chart.version, archive)
		}
	}
	r := &trial{
		story: s, t: t, env: e, trace: newTrace(e), census: takeCensus(e, unmarked), byHelm: map[*helmCLI]life{}, random: random,
	}
	t.Cleanup(r.census.clear)
	return r
}

// check requires Pawl to get as far as either Helm, and each of its facts to be one of theirs.
func (r *trial) check() {
	guide := helm4
	if reached := len(r.helm(helm4)); reached < len(r.acts) && len(r.helm(helm3)) > reached {
		guide = helm3
	}
	theirs := r.helm(guide)
	possible := r.acts[:len(theirs)]
	if len(possible) > 1 && possible[1].name == changeOfValues && maps.Equal(theirs[0].live(), theirs[1].live()) {
		r.t.Error("the change of values changes no object; give this chart a change.yaml")
	}
	if len(possible) > 0 {
		r.judge("", guide, r.playWithPawl(possible, nil), func(int, string) bool { return true })
	}
	if len(possible) > 0 && r.adopted {
		// What Helm 3 wrote still shows in the records and the field managers, and what it rendered otherwise is written again.
		r.judge(" after adoption", guide, r.playWithPawl(possible, helm3), func(act int, path string) bool {
			return act > 0 && path != "order" && !strings.HasPrefix(path, "revision ") && !strings.Contains(path, "/managers/")
		})
	}
	if len(possible) < len(r.acts) {
		r.t.Skipf("neither Helm gets through the %s, so only what comes before it was compared", r.acts[len(possible)].name)
	}
}

func (r *trial) helm(cli *helmCLI) life {
	if _, played := r.byHelm[cli]; !played {
		r.byHelm[cli] = r.playWithHelm(cli)
	}
	return r.byHelm[cli]
}

func (r *trial) playWithHelm(cli *helmCLI) (l life) {
	defer r.reset()
	for _, a := range r.acts {
		if err := a.do(r.env, cli); err != nil {
			r.t.Logf("%s fails the %s: %.1500s", cli.name, a.name, err)
			break
		}
		l = append(l, r.observe())
	}
	return l
}

// playWithPawl leaves the install to from, if that is set, and adopts the release.
func (r *trial) playWithPawl(acts []act, from *helmCLI) (l life) {
	if from != nil {
		if err := acts[0].do(r.env, from); err != nil {
			r.t.Logf("%s fails the install, so there is nothing to adopt: %.1500s", from.name, err)
			r.reset()
			return nil
		}
		l = life{r.observe()}
	}
	controller := r.env.StartController("--log-level=info")
	if from != nil {
		r.adopt(acts[0], l[0])
	}
	for _, a := range acts[len(l):] {
		if err := a.do(r.env, pawl{}); err != nil {
			r.t.Fatalf("Pawl fails the %s (adopted: %t): %v", a.name, from != nil, err)
		}
		l = append(l, r.observe())
		if a.chart.path != "" {
			r.wantNoDrift(a.name)
		}
	}
	controller.Kill()
	r.reset()
	return l
}

func (r *trial) adopt(install act, installed facts) {
	if err := install.do(r.env, pawl{}); err != nil {
		r.t.Fatalf("Pawl fails the adoption: %v", err)
	}
	adopted := r.observe()
	if adopted["history"] != "1 deployed" {
		r.t.Fatalf("the adoption left the history %s", adopted["history"])
	}
	h.Want(r.env, "what adoption ran", adopted["starts"]+adopted["order"], "")
	if changed := compare(installed.live(), adopted.live()); len(changed) > 0 {
		r.t.Errorf("the adoption changed %s", changed[0])
	}
	r.wantNoDrift("adoption")
}

func (r *trial) wantNoDrift(after string) {
	if release := r.env.Release(releaseName).Get(); isTrue(release, v1alpha1.ConditionDrifted) {
		r.t.Errorf("Pawl sees drift after the %s: %s", after, h.Current(release, v1alpha1.ConditionDrifted).Message)
	}
}

// observe reads only the newest record, since a large chart's take seconds each.
func (r *trial) observe() facts {
	f := facts{}
	for _, live := range settled(r.env, r.census.objects) {
		f.addObject(r.env, live)
	}
	records := r.env.Release(releaseName).Records()
	f.addRecords(r.env, records[max(0, len(records)-1):])
	f.addOrder(r.trace)
	return f
}

// reset readies the cluster for the next life.
func (r *trial) reset() {
	r.census.clear()
	facts{}.addOrder(r.trace)
}

// judge compares one of Pawl's lives with Helm's, on the paths that count.
func (r *trial) judge(label string, guide *helmCLI, ours life, counts func(act int, path string) bool) {
	for i, f := range ours {
		deltas := func(cli *helmCLI) []delta {
			theirs := r.helm(cli)
			return unexplained(cli, slices.DeleteFunc(compare(theirs[i], f), func(d delta) bool {
				return !counts(i, d.path) || r.isRandom(d) || r.isUpdatedCRD(i, d, f)
			}), toleratedEverywhere())
		}
		left := deltas(guide)
		if !r.replayed && slices.ContainsFunc(left, func(d delta) bool { return d.helm != absent && d.pawl != absent }) {
			r.findRandom(guide)
			left = deltas(guide)
		}
		if len(left) > 0 && guide == helm4 && i < len(r.helm(helm3)) {
			disputed := map[string]bool{}
			for _, d := range deltas(helm3) {
				disputed[d.path] = true
			}
			left = slices.DeleteFunc(left, func(d delta) bool { return !disputed[d.path] })
		}
		wantAgreement(r.t, r.acts[i].name+label, guide, left, nil)

		// Random values are not compared, but one that Helm keeps by lookup, or restores, must be treated alike.
		theirs := r.helm(guide)
		for path := range r.random {
			for before := range i {
				if strings.HasPrefix(path, "live ") && theirs[before][path] == theirs[i][path] && ours[before][path] != f[path] {
					r.t.Errorf("%s%s: only Helm leaves %s as it was after the %s", r.acts[i].name, label, path, r.acts[before].name)
				}
			}
		}
	}
}

func (r *trial) findRandom(cli *helmCLI) {
	r.replayed = true
	first, second := r.helm(cli), r.playWithHelm(cli)
	for i := range min(len(first), len(second)) {
		for _, d := range compare(first[i], second[i]) {
			r.random[anyRevision(d.path)] = true
		}
	}
}

func (r *trial) isRandom(d delta) bool {
	return d.helm != absent && d.pawl != absent && r.random[anyRevision(d.path)]
}

// isUpdatedCRD covers what comes from crds/ once the chart's version has changed, since only Pawl updates that.
// Under Helm, the old CRD also prunes the new fields from its objects.
func (r *trial) isUpdatedCRD(act int, d delta, ours facts) bool {
	name, _, _ := strings.Cut(d.path, "/")
	if kind, _, _ := strings.Cut(strings.TrimPrefix(name, "live "), " "); d.helm == absent {
		for path, value := range ours {
			if crd, found := strings.CutSuffix(path, "/spec/names/kind"); found && value == kind {
				name = crd
			}
		}
	}
	return act > 0 && r.acts[1].chart != r.acts[0].chart && ours[name+"/metadata/annotations/pawl.dev/crds"] != ""
}

var revisionNumber = regexp.MustCompile(`^revision \d+`)

func anyRevision(path string) string { return revisionNumber.ReplaceAllString(path, "revision") }

// live returns the facts about objects.
func (f facts) live() facts {
	part := maps.Clone(f)
	maps.DeleteFunc(part, func(path, _ string) bool { return !strings.HasPrefix(path, "live ") })
	return part
}
