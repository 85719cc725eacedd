package released

import (
	"os"
	"regexp"
	"strings"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// scene follows one release of testdata/declarations.yaml through three acts.
type scene struct {
	name string
	// leave runs under the released binary, takeOver under today's, and upgrade once the charts have version 1.1.0.
	leave, takeOver, upgrade func(world)
	// starts are the Jobs that the upgrade runs.
	starts []string
}

const (
	newVersion = "spec: {chart: {version: 1.1.0}}"
	refresh    = "metadata: {annotations: {" + v1alpha1.RefreshAnnotation + ": new}}"
)

var scenes = []scene{
	settled(),
	rolledBackAfterAFailure(),
	rolledBackOnRequest(),
	inAnUpgradeHook(),
	inADeleteHook(),
	awaitingApproval(),
	appliedFromAFile(),
	installed("Git chart", ref{releaseKind, "git"}, "git", refresh),
	installed("HelmChart", ref{helmChartKind, "k3s"}, "k3s", "spec: {version: 1.1.0}"),
	installed("k0s Chart", ref{k0sChartKind, "k0s"}, "k0s", "spec: {version: 1.1.0}"),
	pinnedByASet(),
	installed("GitRepo", ref{gitRepoKind, "fleet"}, "bundle", refresh),
}

// installed is the scene of a declaration that has had one revision, and that patch moves to version 1.1.0.
func installed(name string, declaration ref, release, patch string) scene {
	stands := func(w world) {
		w.awaitReady(declaration)
		w.want(release, "1 deployed", "1.0.0 one")
	}
	return scene{name: name, leave: stands, takeOver: stands, starts: []string{release + "-migrate"}, upgrade: func(w world) {
		w.patch(declaration, patch)
		w.await(release, "1 superseded, 2 deployed", "1.1.0 one")
		w.awaitReady(declaration)
	}}
}

// settled has a CRD in crds/, a bound claim, a Job in its manifest and a value from a Secret.
func settled() scene {
	db := ref{releaseKind, "settled"}
	resume := "metadata: {annotations: {" + v1alpha1.SuspendAnnotation + ": null, " + v1alpha1.RefreshAnnotation + ": new}}"
	s := installed("settled", db, "settled", resume)
	stands, upgrade := s.takeOver, s.upgrade
	s.takeOver = func(w world) {
		stands(w)
		w.Release("settled").Await("no drift", func(object *v1alpha1.Release) bool {
			drifted := h.Current(object, v1alpha1.ConditionDrifted)
			return drifted != nil && drifted.Status == "False"
		})
	}
	s.upgrade = func(w world) {
		claim := w.get(ref{claimKind, "settled"}).GetUID()
		w.patch(db, "metadata: {annotations: {"+v1alpha1.SuspendAnnotation+": 'true'}}")
		// A number of 2^53 or more has kept running, but a new revision needs it quoted.
		w.patch(db, `spec: {valuesYAML: "numbers: ['1e21', '9007199254740992']"}`)
		w.patch(ref{secretKind, "credentials"}, "stringData: {password: second-password}")
		// Only the record knows by now that the first password was a secret.
		diff, _ := w.pawl("", "diff", "settled")
		w.WantText(diff, "postgres://app:")
		h.Want(w.Env, "a password is in "+diff, strings.Contains(diff, "-password"), false)

		upgrade(w)
		h.Want(w.Env, "the claim", w.get(ref{claimKind, "settled"}).GetUID(), claim)
		w.WantText(w.text(ref{crdKind, "widgets.released.example"}), "A widget of chart 1.1.0")
		w.WantText(w.text(ref{configMapKind, "settled"}), "second-password")
	}
	return s
}

// pinnedByASet shows that the set knows the released pin for its source's, since it numbers the next one after it.
func pinnedByASet() scene {
	s := installed("ReleaseSet", ref{releaseSetKind, "set"}, "set", refresh)
	upgrade := s.upgrade
	s.upgrade = func(w world) {
		upgrade(w)
		const pin = "pawl.dev/set-pin"
		generated := ref{releaseKind, "set.here"}
		source, _, _ := strings.Cut(left.find(generated).GetAnnotations()[pin], " ")
		h.Want(w.Env, "the pin", w.get(generated).GetAnnotations()[pin], source+" 2 1.1.0")
	}
	return s
}

func rolledBackAfterAFailure() scene {
	web := ref{releaseKind, "failed"}
	stands := func(w world) {
		w.WantText(w.Release("failed").AwaitStalled("HookFailed"), "rolled back")
		w.want("failed", "1 superseded, 2 failed, 3 deployed", "1.0.0 one")
	}
	return scene{
		name: "rolled back after a failure", takeOver: stands, starts: []string{"failed-migrate"},
		leave: func(w world) {
			w.awaitReady(web)
			w.patch(web, "spec: {values: {value: two, behavior: fail}}")
			stands(w)
		},
		upgrade: func(w world) {
			w.patch(web, "spec: {chart: {version: 1.1.0}, values: {behavior: null}}")
			w.await("failed", "1 superseded, 2 failed, 3 superseded, 4 deployed", "1.1.0 two")
		},
	}
}

func rolledBackOnRequest() scene {
	web := ref{releaseKind, "undone"}
	stands := func(w world) {
		w.Release("undone").AwaitCondition(v1alpha1.ConditionReady, "RolledBack")
		w.want("undone", "1 superseded, 2 superseded, 3 deployed", "1.0.0 one")
	}
	return scene{
		name: "rolled back on request", takeOver: stands, starts: []string{"undone-migrate"},
		leave: func(w world) {
			w.awaitReady(web)
			w.patch(web, "spec: {values: {value: two}}")
			w.awaitReady(web)
			w.Pawl("rollback", "undone")
			stands(w)
		},
		upgrade: func(w world) {
			w.patch(web, newVersion)
			w.await("undone", "1 superseded, 2 superseded, 3 superseded, 4 deployed", "1.1.0 two")
		},
	}
}

func inAnUpgradeHook() scene {
	web := ref{releaseKind, "upgrading"}
	waits := func(w world) {
		w.awaitRunningHook("upgrading")
		w.want("upgrading", "1 deployed, 2 pending-upgrade", "1.0.0 one")
	}
	return scene{
		name: "in an upgrade hook", takeOver: waits, starts: []string{"upgrading-migrate"},
		leave: func(w world) {
			w.awaitReady(web)
			w.patch(web, "spec: {values: {value: two, behavior: hold}}")
			waits(w)
		},
		upgrade: func(w world) {
			w.finishHook("upgrading")
			w.await("upgrading", "1 superseded, 2 deployed", "1.0.0 two")
			w.patch(web, "spec: {chart: {version: 1.1.0}, values: {behavior: null}}")
			w.await("upgrading", "1 superseded, 2 superseded, 3 deployed", "1.1.0 two")
		},
	}
}

func inADeleteHook() scene {
	waits := func(w world) {
		w.awaitRunningHook("leaving")
		w.want("leaving", "1 uninstalling", "1.0.0 one")
	}
	return scene{
		name: "in a delete hook", takeOver: waits,
		leave: func(w world) {
			w.Release("leaving").AwaitReady().Delete()
			waits(w)
		},
		upgrade: func(w world) {
			w.finishHook("leaving")
			w.Release("leaving").AwaitGone()
			w.want("leaving", "", "absent")
		},
	}
}

var planDigest = regexp.MustCompile(`[0-9a-f]{40}`)

// awaitingApproval is approved with the digest that the released binary gave its plan.
func awaitingApproval() scene {
	web := ref{releaseKind, "approved"}
	waits := func(w world) {
		w.Release("approved").AwaitMessage("awaits approval")
		w.want("approved", "1 deployed", "1.0.0 one")
	}
	return scene{
		name: "awaiting approval", takeOver: waits, starts: []string{"approved-migrate"},
		leave: func(w world) {
			w.awaitReady(web)
			w.patch(web, "spec: {approval: Manual, values: {value: two}}")
			waits(w)
		},
		upgrade: func(w world) {
			released, _ := readyCondition(left.find(web))["message"].(string)
			digest := planDigest.FindString(released)
			h.Want(w.Env, "the plan's digest",
				planDigest.FindString(w.Release("approved").AwaitMessage("awaits approval").Message), digest)
			w.Release("approved").Annotate(v1alpha1.ApproveAnnotation, digest)
			w.await("approved", "1 superseded, 2 deployed", "1.0.0 two")
		},
	}
}

func appliedFromAFile() scene {
	apply := func(version, history string) func(world) {
		return func(w world) {
			text, err := os.ReadFile("testdata/file.yaml")
			w.Must(err)
			output, err := w.pawl(strings.Replace(string(text), "1.0.0", version, 1), "apply", "-f", "-")
			if err != nil {
				w.T.Fatalf("pawl apply: %v\n%s", err, output)
			}
			w.want("file", history, version+" one")
		}
	}
	return scene{
		name: "applied from a file", starts: []string{"file-migrate"},
		leave: apply("1.0.0", "1 deployed"), takeOver: apply("1.0.0", "1 deployed"),
		upgrade: apply("1.1.0", "1 superseded, 2 deployed"),
	}
}
