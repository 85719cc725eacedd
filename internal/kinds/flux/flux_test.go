package flux

import (
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

func decoded[T any](t *testing.T, text string) *T {
	t.Helper()
	parsed := new(T)
	if err := yaml.Unmarshal([]byte(text), parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

// declaredWith takes more of the spec, and may go on with "}, status: {".
func declaredWith(t *testing.T, spec string) *helmv2.HelmRelease {
	t.Helper()
	return decoded[helmv2.HelmRelease](t,
		"{metadata: {name: web, namespace: apps, generation: 2}, spec: {chartRef: {kind: OCIRepository, name: web}, "+spec+"}}")
}

func translatedWith(t *testing.T, options Options, spec string) release.Intent {
	t.Helper()
	return (&FrontEnd{Options: options, tenancy: &tenancy{}}).Translate(declaredWith(t, spec))
}

func TestNamesAndNamespaces(t *testing.T) {
	long := strings.Repeat("n", 50)
	for spec, want := range map[string]string{
		"":                       "apps/web in apps",
		"targetNamespace: other": "other/other-web in apps",
		"targetNamespace: other, storageNamespace: other, releaseName: site": "other/site in other",
		"targetNamespace: " + long: long + "/" + long[:40] + "-61dfa7c26e9c in apps",
	} {
		intent := translatedWith(t, Options{}, spec)
		if got := intent.Release.String() + " in " + intent.Location().Namespace; got != want || intent.Invalid != nil {
			t.Errorf("%s: got %s and %v, want %s", spec, got, intent.Invalid, want)
		}
	}
}

func TestWhatCannotBeHonouredIsNamed(t *testing.T) {
	for spec, want := range map[string]string{
		"upgrade: {preserveValues: true}":                    "spec.upgrade.preserveValues",
		"kubeConfig: {configMapRef: {name: cloud}}":          "spec.kubeConfig.configMapRef",
		"hibernate: true, install: {remediation: {nap: 1s}}": "spec.hibernate, spec.install.remediation.nap",
		"valuesFrom: [{kind: Vault, name: v}]":               `"Vault" for spec.valuesFrom[0].kind`,
		"driftDetection: {mode: sometimes}":                  "use one of: disabled, enabled, warn",
		"chart: {spec: {chart: web}}":                        "exactly one of",

		"releaseName: new}, status: {history: [{name: web, namespace: apps}]":                              "the release is apps/web",
		"storageNamespace: new}, status: {storageNamespace: apps, history: [{name: web, namespace: apps}]": "its records in new",
	} {
		if err := translatedWith(t, Options{}, spec).Invalid; !fault.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
	if intent := translatedWith(t, Options{}, "kubeConfig: {configMapRef: {name: cloud}}"); intent.Remote == nil {
		t.Error("a release in a cloud's cluster is taken for a local one, which its deletion could uninstall")
	}
}

func TestDefaultsOfEachVerb(t *testing.T) {
	intent := translatedWith(t, Options{}, "")
	run := records.Options{Wait: true, WaitForJobs: true, Timeout: 5 * time.Minute, ForceConflicts: true}
	deploy := run
	deploy.TakeOwnership = true
	for verb, want := range map[records.Verb]release.Policy{
		records.Install: {Options: deploy, UpdatesOwnCRDs: true, CRDs: v1alpha1.CRDsCreate},
		records.Upgrade: {
			Options: deploy, UpdatesOwnCRDs: true, CRDs: v1alpha1.CRDsCreate, KeepClientSide: true, KeepLastFailure: true,
		},
		records.Rollback:  {Options: run, CRDs: v1alpha1.CRDsCreate, KeepClientSide: true},
		records.Uninstall: {Options: run},
	} {
		if got := intent.PolicyFor(verb); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", verb, got, want)
		}
	}
	if intent.MaxHistory != 5 || intent.Drift.Mode != v1alpha1.DriftOff || !intent.KeepChartName {
		t.Errorf("got %+v", intent.Spec)
	}
}

func TestAVerbsOptionsAreItsOwn(t *testing.T) {
	intent := translatedWith(t, Options{}, "timeout: 1m, install: {timeout: 2m, disableHooks: true, crds: CreateReplace}, "+
		"upgrade: {disableWait: true, crds: Skip}, rollback: {disableWaitForJobs: true}, uninstall: {timeout: 3m}")
	type seen struct {
		timeout           time.Duration
		hooks, wait, jobs bool
		crds              v1alpha1.CRDPolicy
	}
	for verb, want := range map[records.Verb]seen{
		records.Install:   {2 * time.Minute, false, true, true, v1alpha1.CRDsCreateAndUpdate},
		records.Upgrade:   {time.Minute, true, false, false, v1alpha1.CRDsSkip},
		records.Rollback:  {time.Minute, true, true, false, v1alpha1.CRDsSkip},
		records.Uninstall: {3 * time.Minute, true, true, true, ""},
	} {
		policy := intent.PolicyFor(verb)
		options := policy.Options
		if got := (seen{options.Timeout, !options.NoHooks, options.Wait, options.WaitForJobs, policy.CRDs}); got != want {
			t.Errorf("%s: got %+v, want %+v", verb, got, want)
		}
	}
}

func TestWhatFollowsAFailedUpgrade(t *testing.T) {
	type seen struct {
		retries                  int
		interval                 time.Duration
		rollsBack, rollsBackLast bool
	}
	retrying := Options{Gates: map[string]bool{GateRetryOnFailure: true}}
	for _, c := range []struct {
		options Options
		upgrade string
		want    seen
	}{
		{Options{}, "", seen{}},
		{Options{}, "remediation: {remediateLastFailure: true}", seen{0, 0, true, true}},
		{Options{}, "remediation: {retries: 2}", seen{2, 0, true, true}},
		{Options{}, "remediation: {retries: 2, remediateLastFailure: false}", seen{2, 0, true, false}},
		{Options{}, "remediation: {retries: 2, strategy: uninstall}", seen{2, 0, true, true}},
		{Options{}, "remediation: {retries: -7}", seen{release.Unlimited, 0, true, false}},
		{Options{}, "strategy: {name: RetryOnFailure, retryInterval: 1m}, remediation: {retries: 2}",
			seen{release.Unlimited, time.Minute, false, false}},
		{retrying, "", seen{release.Unlimited, 5 * time.Minute, false, false}},
		{retrying, "strategy: {name: RemediateOnFailure}", seen{}},
	} {
		intent := translatedWith(t, c.options, "upgrade: {"+c.upgrade+"}")
		p := intent.PolicyFor(records.Upgrade)
		if got := (seen{p.Retries, p.RetryInterval, p.RollbackOnFailure, p.RollbackOnFailure && !p.KeepLastFailure}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.upgrade, got, c.want)
		}
	}
}

func TestWhatHelmControllersStatusVouchesFor(t *testing.T) {
	const (
		deployed = "{name: web, namespace: apps, version: 3, status: deployed, chartName: c, chartVersion: v}"
		released = "{type: Released, status: 'True', message: 'for release apps/web.v3 with chart c@v'}"
		failed   = "{type: Released, status: 'False'}"
		undone   = "upgradeFailures: 2, history: [" + deployed + ", {version: 2, status: superseded}], "
	)
	for _, c := range []struct {
		spec, status string
		want         release.InheritedTry
	}{
		{"", "history: [" + deployed + "], conditions: [" + released + "]", release.InheritedTry{Revision: 3}},
		{"commonMetadata: {}", "history: [" + deployed + "], conditions: [" + released + "]", release.InheritedTry{}},
		{"", "history: [{version: 4, status: deployed}], conditions: [" + released + "]", release.InheritedTry{}},
		{"", "lastAttemptedGeneration: 2, installFailures: 1, history: [{version: 1, status: failed}], conditions: [" + failed + "]",
			release.InheritedTry{Revision: 1, Failures: 1}},
		{"", undone + "lastAttemptedGeneration: 2, conditions: [" + released +
			", {type: TestSuccess, status: 'False'}, {type: Remediated}]",
			release.InheritedTry{Revision: 2, Failures: 2}},
		{"", undone + "lastAttemptedGeneration: 1, conditions: [" + failed + ", {type: Remediated}]", release.InheritedTry{}},
	} {
		if got := translatedWith(t, Options{}, c.spec+"}, status: {"+c.status).LastTry; got != c.want {
			t.Errorf("%s with %s: got %+v, want %+v", c.spec, c.status, got, c.want)
		}
	}
}

func TestWhoseRightsAreUsed(t *testing.T) {
	const remote = "kubeConfig: {secretRef: {name: edge}}, "
	named, fallback := cluster.Account{Namespace: "apps", Name: "named"}, cluster.Account{Namespace: "apps", Name: "fallback"}
	locked, open := Options{DefaultServiceAccount: "fallback"}, Options{TrustAll: true}
	type seen struct {
		here, there cluster.Account
		pawlReads   bool
	}
	for _, c := range []struct {
		options Options
		spec    string
		want    seen
	}{
		{Options{}, "", seen{}},
		{Options{}, "serviceAccountName: named", seen{here: named}},
		{Options{}, remote + "serviceAccountName: named", seen{here: named, there: named}},
		{locked, "", seen{here: fallback, pawlReads: true}},
		{locked, remote, seen{there: fallback, pawlReads: true}},
		{open, "serviceAccountName: named", seen{here: named, pawlReads: true}},
		{open, remote, seen{pawlReads: true}},
	} {
		rights := translatedWith(t, c.options, c.spec).Rights
		got := seen{rights.Account, rights.Target.Account, rights.PawlReadsReferences}
		if got != c.want || !rights.NoKubeconfigAccess {
			t.Errorf("%+v with %s: got %+v, want %+v", c.options, c.spec, got, c.want)
		}
	}
}

func TestTheVersionThatAnArtifactGives(t *testing.T) {
	const sum = "sha256:0123456789abcdef0123"
	const untracked = "}, status: {history: [{chartVersion: 1.0.0, ociDigest: 'sha256:ffffffffffffff'}]"
	for _, c := range []struct{ kind, revision, status, own, want string }{
		{sourcev1.OCIRepositoryKind, "1.2.3@" + sum, "", "1.2.3", "1.2.3+0123456789ab"},
		{sourcev1.OCIRepositoryKind, "v1.2.3_up.1@" + sum, "", "v1.2.3+up.1", "1.2.3+0123456789ab"},
		{sourcev1.OCIRepositoryKind, "latest@" + sum, "", "1.2.3-rc.1", "1.2.3-rc.1+0123456789ab"},
		{sourcev1.OCIRepositoryKind, sum, "", "1.2.3", "1.2.3+0123456789ab"},
		{sourcev1.OCIRepositoryKind, "2.0.0@" + sum, "", "1.2.3", "SourceInvalid"},
		{sourcev1.OCIRepositoryKind, "1.2.3@" + sum, untracked, "v1.2.3", "v1.2.3"},
		{sourcev1.ExternalArtifactKind, "latest@" + sum, "", "1.2.3", "1.2.3+0123456789ab"},
		{sourcev1.ExternalArtifactKind, "1.2.3", "", "1.2.3", "1.2.3"},
		{sourcev1.HelmChartKind, "1.2.3+a:b", "", "1.2.3+abc", "1.2.3+abc"},
	} {
		found := sourcev1.NewSource(c.kind)
		if err := yaml.Unmarshal([]byte("status: {artifact: {revision: '"+c.revision+"'}}"), found); err != nil {
			t.Fatal(err)
		}
		got, err := (&FrontEnd{}).refOf(found, declaredWith(t, c.status)).Artifact.VersionOf(c.own)
		if got += string(fault.ReasonOf(err)); got != c.want {
			t.Errorf("%s at %s with chart %s: got %s, want %s", c.kind, c.revision, c.own, got, c.want)
		}
	}
	if fault.ReasonOf(second(source.Artifact{Build: "not/one"}.VersionOf("1.0.0"))) != source.ReasonSourceInvalid {
		t.Error("a revision that cannot be part of a version is not refused")
	}
}

func second[T any](_ T, err error) error { return err }

func TestARequestCountsOnlyBesideItsReconcileAndOnce(t *testing.T) {
	for _, c := range []struct {
		annotations map[string]string
		handled     string
		want        int
	}{
		{map[string]string{helmv2.ReconcileAnnotation: "1", helmv2.ForceAnnotation: "1", helmv2.ResetAnnotation: "1"}, "", 2},
		{map[string]string{helmv2.ReconcileAnnotation: "2", helmv2.ForceAnnotation: "1"}, "", 0},
		{map[string]string{helmv2.ReconcileAnnotation: "1", helmv2.ForceAnnotation: "1"}, "1", 0},
		{map[string]string{helmv2.ReconcileAnnotation: "1", helmv2.ForceAnnotation: "1", v1alpha1.ForceAnnotation: "1"}, "", 0},
		{nil, "1", 0},
	} {
		declared := &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations}}
		declared.Status.LastHandledForceAt = c.handled
		if got := (&FrontEnd{}).newRequests(declared); len(got) != c.want {
			t.Errorf("%v after %q: got %v, want %d", c.annotations, c.handled, got, c.want)
		}
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for want, options := range map[string]Options{
		"AllowDNSLookups":           {Gates: map[string]bool{"AllowDNSLookups": true}},
		"--events-addr":             {EventsAddress: "notification-controller:80"},
		"--flux-namespace":          {Namespace: "Flux System"},
		"--default-service-account": {DefaultServiceAccount: "apps/default"},
		"without tenants":           {TrustAll: true, NoCrossNamespaceRefs: true},
	} {
		if err := options.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
	if err := (Options{Gates: map[string]bool{"AllowDNSLookups": false, "OOMWatch": true}}).Check(); err != nil {
		t.Error(err)
	}
}
