package cli

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"pawl.dev/pawl/internal/cli/standalone"
	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

type resultList struct{ Items []standalone.Result }

// killed runs a command, and kills it between the first fatal write and its answer. It reports whether there was one.
func killed(e *h.Env, proxy *faultproxy.Proxy, isFatal func(faultproxy.Request) bool, args ...string) bool {
	e.T.Helper()
	var output bytes.Buffer
	cmd := h.Command(h.Pawl, append(args, "--namespace="+e.Namespace)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	started := make(chan struct{})
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if !request.IsWrite() || !isFatal(request) {
			return nil
		}
		return faultproxy.After(func() { <-started; _ = cmd.Process.Kill() })
	})
	e.Must(cmd.Start())
	close(started)
	err := cmd.Wait()
	if err != nil && cmd.ProcessState.Exited() {
		e.T.Fatalf("%s\n%s", err, &output)
	}
	e.Must(proxy.Drain(context.Background()))
	return err != nil
}

func TestApplyRemovesTheJobThatAKilledRunNeverStarted(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Job("setup-{{ .Release.Revision }}", h.Hook("pre-install")))
	proxy, flag := e.Proxy()
	isJob := func(request faultproxy.Request) bool { return request.Resource == "jobs" }
	h.Want(e, "killed", killed(e, proxy, isJob, "apply", "-f", saved(e, releaseFile(e, "web", "1.0.0", "")), flag), true)
	exits(e, 0, "apply", "-f", saved(e, releaseFile(e, "web", "1.0.0", "values: {value: other},")))
	e.WantStarted("setup-2")
	h.Want(e, "Jobs", e.Kubectl("", "get", "jobs", "-o", "name"), "job.batch/setup-2\n")
}

func TestApplyAndDiffReachAnotherCluster(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("page"))
	proxy, flag := e.Proxy()
	e.Kubectl("", "create", "secret", "generic", "edge", "--from-file=value="+strings.TrimPrefix(flag, "--kubeconfig="))
	file := saved(e, releaseFile(e, "web", "1.0.0", "kubeConfig: {secretRef: {name: edge}},"))
	e.WantText(exits(e, 3, "diff", "-f", file), "add     ConfigMap")
	wantNoWrites(e, proxy)
	exits(e, 0, "apply", "-f", file)
	h.Want(e, "writes there", slices.ContainsFunc(proxy.Requests(), faultproxy.Request.IsWrite), true)
	exits(e, 0, "diff", "-f", file)

	// A Secret in the files hides the cluster's, and a plan is for one cluster and one account.
	_, otherFlag := e.Proxy()
	other := e.Kubectl("", "create", "secret", "generic", "edge",
		"--from-file=value="+strings.TrimPrefix(otherFlag, "--kubeconfig="), "--dry-run=client", "-o=yaml")
	const edited = "kubeConfig: {secretRef: {name: edge}}, values: {value: two},"
	digestOf := func(spec, more string) string {
		return string(planOf(e, "-f", saved(e, releaseFile(e, "web", "1.0.0", spec)+"---\n"+more)).Digest)
	}
	e.Kubectl("", "create", "rolebinding", "deployer", "--clusterrole=cluster-admin", "--serviceaccount="+e.Namespace+":deployer")
	plain := digestOf(edited, "")
	h.Want(e, "the same plan in another cluster", digestOf(edited, other) == plain, false)
	h.Want(e, "the same plan with another account", digestOf(edited+"serviceAccountName: deployer,", "") == plain, false)
}

// It runs alone, since the controller of any other test would sweep these Jobs.
func TestALeftoverFinalizerIsFoundAndRemoved(t *testing.T) {
	e := h.New(t)
	e.Publish("1.0.0", h.Job("{{ .Release.Name }}-setup", h.Hook("pre-install")))
	defer hold(e, "")()
	for _, name := range []string{"db", "web"} {
		stopInHook(e, saved(e, releaseFile(e, name, "1.0.0", "")), name+"-setup")
		// As a controller leaves it.
		e.Kubectl("", "patch", "job", name+"-setup", "-p", `{"metadata": {"finalizers": ["pawl.dev/outcome"]}}`)
	}
	wantFindings(e, "")
	e.Helm("uninstall", "db", "web")
	paste(e, wantFindings(e, "leftover-finalizer Job db-setup\nleftover-finalizer Job web-setup")[0])
	// A run removes it even if it makes no revision.
	exits(e, 3, "apply", "-f", saved(e, releaseFile(e, "web", "1.0.0", "approval: Manual,")))
	h.Want(e, "finalizers", e.Kubectl("", "get", "jobs", "-o=jsonpath={.items[*].metadata.finalizers}"), "")
}

func TestApplyWaitsForAnEarlierJobOnlyUntilItsTimeout(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Job("setup", h.Hook("pre-install")))
	defer hold(e, "setup")()
	file := saved(e, releaseFile(e, "web", "1.0.0", "timeout: 1s,"))
	exits(e, 3, "apply", "-f", file)
	e.Eventually("a running pod", func() bool {
		return e.Kubectl("", "get", "pods", "--field-selector=status.phase=Running", "-o=name") != ""
	})
	e.WantText(exits(e, 3, "apply", "-f", file, "--retry", "--timeout=30s"), "Failed (JobStillRunning)")
	e.Release("web").WantHistory("1 failed")
}

func TestApplyKilledAfterWriteUponWriteResumesAndRepeatsNoHook(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.ConfigMap("page"), h.ConfigMap("old"))
	archive := e.Publish("2.0.0", h.ConfigMap("page"), h.ConfigMap("new"),
		h.Job("migrate", h.Hook("pre-upgrade", "hook-delete-policy: hook-succeeded")))
	exits(e, 0, "apply", "-f", saved(e, releaseFile(e, "web", "1.0.0", "")))
	file := saved(e, releaseOfChart("web", "{path: "+archive+"}", "values: {value: two},"))

	proxy, flag := e.Proxy()
	var mutex sync.Mutex
	var last string
	kills := 0
	for fatal := map[string]bool{}; ; kills++ {
		// A run repeats the writes of the step that it resumes, and would never get past those.
		spared := last
		isFatal := func(request faultproxy.Request) bool {
			mutex.Lock()
			defer mutex.Unlock()
			write := request.Verb + " " + request.Name
			if write == spared || (fatal[write] && request.Resource == "configmaps") {
				spared = ""
				return false
			}
			last, fatal[write] = write, true
			return true
		}
		if !killed(e, proxy, isFatal, "apply", "-f", file, flag) {
			break
		}
		h.Want(e, "an end within 40 runs", kills < 40, true)
	}
	t.Logf("killed %d times", kills)
	h.Want(e, "at least 8 kills", kills >= 8, true)
	e.Release("web").WantHistory("1 superseded, 2 deployed")
	e.WantStarted("migrate")
	h.Want(e, "objects", e.Value("page")+" "+e.Value("new")+" "+e.Value("old"), "two two absent")
	h.Want(e, "Jobs left", e.Kubectl("", "get", "jobs", "-o", "name"), "")
}

func TestAReleaseTakesOverFromApplyWithNoRevision(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("page"))
	file := saved(e, releaseOfChart("web", "{path: ./chart}", "values: {value: one},"))
	folder := filepath.Join(filepath.Dir(file), "chart")
	e.Must(os.MkdirAll(filepath.Join(folder, "templates"), 0o700))
	e.Must(os.WriteFile(filepath.Join(folder, "Chart.yaml"),
		[]byte("# Packaging drops this.\n{apiVersion: v2, name: app, version: 1.0.0}"), 0o600))
	e.Must(os.WriteFile(filepath.Join(folder, "templates", "page.yaml"),
		[]byte(h.ConfigMap("page")["configmap-page.yaml"]), 0o600))
	e.WantText(exits(e, 0, "apply", "-f", file), "Installed", "Ready: revision 1 is deployed")
	proxy, flag := e.Proxy()
	exits(e, 0, "apply", "-f", file, flag)

	web := e.Declare("web", "values: {value: one}").AwaitReady().WantHistory("1 deployed")
	e.WantText(exits(e, 1, "apply", "-f", file, flag), "change it with kubectl apply")
	other := saved(e, releaseFile(e, "other", "1.0.0", "releaseName: web,"))
	e.WantText(exits(e, 3, "apply", "-f", other, flag), "belongs to Release "+e.Namespace+"/web")
	wantNoWrites(e, proxy)
	web.WantHistory("1 deployed")
}

func TestApplyKeepsTheOrderAndTellsTheOutcome(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Job("{{ .Release.Name }}-setup", h.Hook("pre-install")))
	file := saved(e,
		releaseFile(e, "web", "1.0.0", "dependsOn: [{name: db}], approval: Manual,")+releaseFile(e, "db", "1.0.0", ""))
	mend := fail(e, "db-setup")
	for range 2 {
		results := decoded[resultList](e, 3, "apply", "-f", file).Items
		h.Want(e, "results", string(results[0].Verdict+" "+results[1].Verdict), "Failed Skipped")
		e.WantText(results[0].Message, "--retry")
	}
	mend()
	e.WantText(exits(e, 3, "apply", "-f", file, "--retry"), "db: Ready", "web: Failed (AwaitingApproval)")
	approve := "--approve=" + string(decoded[planList](e, 3, "diff", "-f", file).Items[1].Digest)
	release := hold(e, "web-setup")
	exits(e, 4, "apply", "-f", file, approve, "--timeout=1s")
	release()
	exits(e, 0, "apply", "-f", file, approve)
	e.WantStarted("db-setup db-setup web-setup")
	e.Release("web").WantHistory("1 deployed")
}

func TestALaterApplyEndsAnEarlierOne(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Publish("1.0.0", h.Deployment("server"))
	var output bytes.Buffer
	earlier := h.Command(h.Pawl, "apply", "-n", e.Namespace,
		"-f", saved(e, releaseFile(e, "web", "1.0.0", "values: {image: broken},")))
	earlier.Stdout = &output
	e.Must(earlier.Start())
	defer earlier.Process.Kill() //nolint:errcheck // It has ended, unless the test has failed.
	web := e.Release("web")
	e.Eventually("the Deployment", func() bool { return h.Read[appsv1.Deployment](e, "server") != nil })
	exits(e, 0, "apply", "-f", saved(e, releaseFile(e, "web", "1.0.0", "")))
	_ = earlier.Wait()
	h.Want(e, "the exit code", earlier.ProcessState.ExitCode(), 3)
	e.WantText(output.String(), "Failed (Superseded)")
	web.WantHistory("1 failed, 2 deployed")
}
