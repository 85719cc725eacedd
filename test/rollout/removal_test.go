package rollout

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/releaseset"
	"pawl.dev/pawl/test/internal/harness"
)

const byEnv = "clusters: [{selector: {matchLabels: {env: prod}}}]\n"

// withClaims labels every Cluster env: prod, and declares a set that chooses by that and has a bound claim in each.
func (s *scene) withClaims(spec string, flags ...string) set {
	s.T.Helper()
	for _, text := range harness.Claim("{{ .Release.Name }}") {
		s.git.Commit(map[string]string{"templates/claim.yaml": text})
	}
	for _, cluster := range s.names {
		s.relabel(cluster, "prod")
	}
	s.StartController(flags...)
	web := s.declare("web", byEnv+spec)
	web.await("RolledOut")
	harness.Want(s.Env, "clusters without a claim", slices.Contains(web.claims(), ""), false)
	return web
}

func (s *scene) relabel(cluster, env string) {
	s.T.Helper()
	s.editCluster(cluster, "metadata: {labels: {env: "+env+"}}")
}

// claims returns the UID of each cluster's claim, or "" where it is gone or going.
func (s set) claims() (uids []types.UID) {
	s.T.Helper()
	for _, cluster := range s.names {
		claim := &corev1.PersistentVolumeClaim{}
		s.Must(client.IgnoreNotFound(s.servers[cluster].Get(s.T.Context(), s.Key(s.releaseName(cluster)), claim)))
		if claim.DeletionTimestamp != nil {
			claim.UID = ""
		}
		uids = append(uids, claim.UID)
	}
	return uids
}

func (s set) wantClaims(want ...types.UID) {
	s.T.Helper()
	harness.Want(s.Env, "the claims", fmt.Sprint(s.claims()), fmt.Sprint(want))
}

// awaitHeld waits until the set asks for a confirmation, and returns the arguments of the command that it names.
func (s set) awaitHeld() []string {
	s.T.Helper()
	status := s.awaitStatus("a request for confirmation", func(status v1alpha1.ReleaseSetStatus) bool {
		return slices.Contains([]string{"RemovalUnconfirmed", "NoClusters"}, readyOf(status.Conditions).Reason)
	})
	harness.Want(s.Env, "the reason", readyOf(status.Conditions).Reason, "RemovalUnconfirmed")
	_, command, _ := strings.Cut(readyOf(status.Conditions).Message, "run: pawl ")
	return strings.Fields(command)
}

func TestADeletedClusterKeepsItsReleasesAndTakesThemUpAgain(t *testing.T) {
	s := newScene(t, "a1", "b1")
	web := s.withClaims("")
	claims, cluster := web.claims(), harness.Read[v1alpha1.Cluster](s.Env, "b1")
	s.Delete(cluster)
	web.release("b1").AwaitGone()
	web.wantRunning("one@1 one@1")

	cluster.ResourceVersion = ""
	s.Create(cluster)
	web.release("b1").AwaitReady()
	web.wantRunning("one@1 one@1")
	web.wantClaims(claims...)
}

func TestClustersThatLeaveAreUninstalledInStagesAndKeepTheirClaims(t *testing.T) {
	s := newScene(t, "a1", "b1", "b2", "c1")
	web := s.withClaims(strings.Replace(threeWaves, "maxUnavailable: 2", "maxUnavailable: 1", 1))
	claims := web.claims()
	// A suspension holds each uninstall, so that the others can be seen to wait.
	for _, cluster := range []string{"a1", "b1"} {
		web.release(cluster).Annotate(v1alpha1.SuspendAnnotation, "true")
	}
	s.Kubectl("", "label", "--overwrite", "clusters.pawl.dev", "b2", "b1", "a1", "env=Prod")
	web.await("Suspended a1=Suspended b1=WaitingForWave b2=WaitingForWave")
	web.release("a1").Annotate(v1alpha1.SuspendAnnotation, "false")
	web.await("Suspended b1=Suspended b2=WaitingForBudget")
	web.wantRunning("-@0 one@1 one@1 one@1")
	web.release("b1").Annotate(v1alpha1.SuspendAnnotation, "false")
	web.await("RolledOut")
	web.wantRunning("-@0 -@0 -@0 one@1")
	web.wantClaims(claims...)

	s.relabel("b1", "prod")
	web.release("b1").AwaitReady()
	web.wantClaims(claims...)
}

func TestTheLastClusterToLeaveHoldsTheRestBackEvenBehindAStalledWatch(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	proxy, flag := s.Proxy()
	web := s.withClaims("rollout: {maxUnavailable: 1}", flag)
	web.release("a1").Annotate(v1alpha1.SuspendAnnotation, "true")
	s.relabel("a1", "Prod")
	web.await("Suspended a1=Suspended")
	s.relabel("b1", "Prod")
	web.await("Suspended a1=Suspended b1=WaitingForBudget")
	defer proxy.HoldWatchesOf("clusters")()
	s.relabel("c1", "Prod")
	web.release("a1").Annotate(v1alpha1.SuspendAnnotation, "false").AwaitGone()
	s.Eventually("a request for confirmation", func() bool { return releaseset.AwaitedRemoval(web.get()) != "" })
	web.wantRunning("-@0 one@1 one@1")
}

func TestADeletedSetUninstallsInStages(t *testing.T) {
	s := newScene(t, "a1", "b1")
	web := s.withClaims("rollout: {maxUnavailable: 0}")
	claims := web.claims()
	web.release("a1").Annotate(v1alpha1.SuspendAnnotation, "true")
	s.Delete(web.stub())
	web.await("Deleting a1=Suspended b1=WaitingForBudget")
	web.release("a1").Annotate(v1alpha1.SuspendAnnotation, "false")
	s.Eventually("the set to go", func() bool { return web.get() == nil })
	web.wantRunning("-@0 -@0")
	web.wantClaims(claims...)
}

func TestAMisspeltSelectorUninstallsNothingUntilItIsConfirmed(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	s.names = s.names[:2]
	web := s.withClaims("rollout: {maxUnavailable: 1}")
	claims, misspelt := web.claims(), strings.Replace(byEnv, "prod", "prd", 1)
	first := web.edit(misspelt).awaitHeld()
	web.edit(byEnv).await("RolledOut")
	web.wantRunning("one@1 one@1")

	second := web.edit(misspelt).awaitHeld()
	_, err := harness.Run("", harness.Pawl, first...)
	s.WantText(fmt.Sprint(err), "does not ask for the token")

	// Neither an old token nor a cluster that the slip happens to choose ends the wait.
	s.Kubectl("", "annotate", "releaseset/web", v1alpha1.ConfirmRemovalAnnotation+"="+first[len(first)-1])
	s.relabel("c1", "prd")
	web.release("c1").AwaitReady()
	web.await("RemovalUnconfirmed a1=RemovalUnconfirmed b1=RemovalUnconfirmed")
	web.wantRunning("one@1 one@1")

	s.Pawl(second...)
	web.await("RolledOut")
	web.wantRunning("-@0 -@0")
	web.wantClaims(claims...)
}

func TestPuttingLabelsBackOneByOneUninstallsNothing(t *testing.T) {
	s := newScene(t, "a1", "b1")
	web := s.withClaims("")
	web.edit(strings.Replace(byEnv, "prod", "production", 1)).awaitHeld()
	s.relabel("a1", "production")
	web.await("RemovalUnconfirmed b1=RemovalUnconfirmed")
	s.relabel("b1", "production")
	web.await("RolledOut")
	web.wantRunning("one@1 one@1")
}

func TestAConfirmationCountsOnceEvenForOneCluster(t *testing.T) {
	s := newScene(t, "a1")
	web := s.withClaims("")
	s.relabel("a1", "Prod")
	command := web.awaitHeld()
	s.Pawl(command...)
	web.await("NoClusters")
	web.wantRunning("-@0")

	s.relabel("a1", "prod")
	web.await("RolledOut")
	s.Kubectl("", "annotate", "--overwrite", "releaseset/web", v1alpha1.ConfirmRemovalAnnotation+"="+command[len(command)-1])
	s.relabel("a1", "Prod")
	harness.Want(s.Env, "the same command", slices.Equal(web.awaitHeld(), command), false)
	web.wantRunning("one@1")
}

func TestANewReleaseNameOrNamespaceKeepsTheClaims(t *testing.T) {
	s := newScene(t, "a1", "b1")
	web := s.withClaims("")
	claims := web.claims()
	web.edit(fmt.Sprintf(`template: {spec: {releaseName: site}}
overrides: [{clusters: [{names: [b1]}],
  spec: {releaseName: web, targetNamespace: %s-new, createNamespace: true}}]`, s.Namespace)).await("RolledOut")
	web.wantRunning("-@0 -@0")
	web.wantClaims(claims...)

	web.edit("template: {spec: {releaseName: null}}\noverrides: null").await("RolledOut")
	web.wantRunning("one@1 one@1")
	web.wantClaims(claims...)
}

func TestARenamedSetTakesItsReleasesOverInEitherOrder(t *testing.T) {
	s := newScene(t, "a1", "b1")
	web := s.withClaims(threeWaves, harness.RealRenameWindow)
	claims, same := web.claims(), threeWaves+"template: {spec: {releaseName: web}}"
	wantTakenOver := func(old, next set) {
		s.Eventually("the old set to go", func() bool { return old.get() == nil })
		next.await("RolledOut")
		web.wantRunning("one@1 one@1")
		web.wantClaims(claims...)
	}
	installed := harness.Read[corev1.ConfigMap](s.Env, "web").UID

	site := s.declare("site", same)
	site.await("RolloutStopped a1=ReleaseConflict b1=RolloutStopped")
	s.Delete(web.stub())
	wantTakenOver(web, site)

	shop := site.get()
	shop.ObjectMeta = s.Meta("shop")
	shop.Labels = site.get().Labels
	s.Delete(site.stub())
	s.Create(shop)
	wantTakenOver(site, set{s, "shop"})
	harness.Want(s.Env, "the ConfigMap", harness.Read[corev1.ConfigMap](s.Env, "web").UID, installed)
}

func TestConsentOnASetCountsAtOnceAndEndsAtOnce(t *testing.T) {
	s := newScene(t, "a1", "b1", "c1")
	web := s.withClaims("")
	claims := web.claims()
	consent := func(value string) string { return "metadata: {annotations: {pawl.dev/delete-data: " + value + "}}\n" }

	s.merge(web.stub(), consent(`"true"`)+"spec: {clusters: [{names: [a1, b1]}]}")
	web.await("RolledOut")
	web.wantClaims(claims[0], claims[1], "")

	s.merge(web.stub(), consent("null")+"spec: {clusters: [{names: [a1]}]}")
	web.await("RolledOut")
	web.wantRunning("one@1 -@0 -@0")
	web.wantClaims(claims[0], claims[1], "")

	s.merge(web.stub(), consent(`"true"`)+"spec: {paused: true}")
	s.Delete(web.stub())
	s.Eventually("the set to go", func() bool { return web.get() == nil })
	web.wantClaims("", claims[1], "")
}

// The CRDs are deleted in a cluster that the other tests use only as a target.
func TestDeletingTheCRDsOfSetsAndClustersUninstallsNothing(t *testing.T) {
	s := newScene(t)
	hub := harness.Remote(t, 1).Join(s.Env, "hub")
	kubectl := func(args ...string) string { return hub.Run(s.Env, hub.Tools.Kubectl, args...) }
	apply := func(text string) {
		path := filepath.Join(t.TempDir(), "objects.yaml")
		s.Must(os.WriteFile(path, []byte(text), 0o600))
		kubectl("apply", "--server-side", "-f", path)
	}
	declare := func() *harness.Controller {
		apply(s.Pawl("manifests", "--crds-only"))
		kubectl("wait", "--for=condition=Established", "crd", "--all")
		apply(fmt.Sprintf(`---
{apiVersion: pawl.dev/v1alpha1, kind: Cluster, metadata: {name: here}}
---
{apiVersion: pawl.dev/v1alpha1, kind: ReleaseSet, metadata: {name: web, labels: {%s: %s}},
 spec: {clusters: [{selector: {}}], template: {spec: {chart: {git: {url: %q}}}}}}`, harness.ShardLabel, s.Namespace, s.git.URL))
		controller := s.StartController("--kubeconfig=" + hub.Kubeconfig)
		kubectl("wait", "--for=condition=Ready", "--timeout=90s", "releaseset/web")
		return controller
	}
	installed := func() string {
		return kubectl("get", "configmap/web", "secret/sh.helm.release.v1.web.v1", "-o=jsonpath={.items[*].metadata.uid}") +
			kubectl("get", "secrets", "-o=name")
	}
	controller := declare()
	before := installed()

	kubectl("delete", "--timeout=90s", "crd/releasesets.pawl.dev")
	harness.Want(s.Env, "what is installed", installed(), before)
	controller.Kill()
	declare()
	harness.Want(s.Env, "what is installed", installed(), before)

	kubectl("delete", "--timeout=90s", "crd/clusters.pawl.dev")
	kubectl("wait", "--for=delete", "--timeout=90s", "release/web.here")
	kubectl("delete", "--timeout=90s", "crd/releases.pawl.dev")
	kubectl("delete", "--timeout=90s", "crd/releasesets.pawl.dev")
	harness.Want(s.Env, "what is installed", installed(), before)
}
