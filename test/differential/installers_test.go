package differential

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

const releaseName = "web"

// chart is one version of a chart, both as a file and in the test's repository.
type chart struct{ name, version, path string }

// options are what an install or upgrade is asked to do. Both installers always wait for health.
type options struct {
	values                      string
	rollBack, test, waitForJobs bool
	// waitFails says that Helm's wait cannot succeed. Helm 3 would look at a failed Job for a minute before it gave up.
	waitFails bool
	// deleteData gives Pawl the consent that Helm does without.
	deleteData bool
	// untried turns off the dry run, which Helm does without.
	untried bool
	// timeout is Pawl's, for a wait that cannot succeed.
	timeout string
}

// An installer reports a failed operation as an error. Trouble with the test itself is fatal.
type installer interface {
	deploy(e *h.Env, chart chart, options options) error
	uninstall(e *h.Env) error
}

type helmCLI struct {
	name         string
	path         func() string
	rollBackFlag string
}

var (
	helm3 = &helmCLI{"Helm 3", func() string { return h.Cluster.Tools.Helm3 }, "--atomic"}
	helm4 = &helmCLI{"Helm 4", func() string { return h.Cluster.Tools.Helm4 }, "--rollback-on-failure"}
)

func (c *helmCLI) deploy(e *h.Env, chart chart, options options) error {
	// Validating a List in the client fetches the whole OpenAPI document, which a busy server cannot build in time.
	args := []string{
		"upgrade", releaseName, chart.path, "--install", "--wait", "--reset-values", "--values=-", "--disable-openapi-validation",
	}
	if options.rollBack {
		args = append(args, c.rollBackFlag)
	}
	if options.waitForJobs {
		args = append(args, "--wait-for-jobs")
	}
	if options.waitFails && c == helm3 {
		args = append(args, "--timeout=1s")
	}
	if err := c.run(e, options.values, args...); err != nil || !options.test {
		return err
	}
	return c.run(e, "", "test", releaseName)
}

func (c *helmCLI) uninstall(e *h.Env) error { return c.run(e, "", "uninstall", releaseName, "--wait") }

func (c *helmCLI) run(e *h.Env, stdin string, args ...string) error {
	_, err := h.Run(stdin, c.path(),
		slices.Concat(args[:1], []string{"--namespace=" + e.Namespace, "--timeout=" + h.Patience.String()}, args[1:])...)
	return err
}

// pawl needs a running controller.
type pawl struct{}

func (pawl) deploy(e *h.Env, chart chart, options options) error {
	onFailure := v1alpha1.FailureKeep
	if options.rollBack {
		onFailure = v1alpha1.FailureRollback
	}
	spec, err := json.Marshal(map[string]any{
		"chart":      map[string]string{"name": chart.name, "version": chart.version},
		"valuesYAML": options.values, "test": options.test, "waitForJobs": options.waitForJobs, "deleteData": options.deleteData,
		"onFailure": v1alpha1.OnFailure{Action: onFailure}, "timeout": cmp.Or(options.timeout, "5m"),
		"preflight": !options.untried,
	})
	e.Must(err)
	release := e.Release(releaseName)
	if release.Get() == nil {
		e.Declare(releaseName, string(spec))
	} else {
		release.Edit(string(spec))
	}
	return stall(release.Await("Ready or Stalled", func(object *v1alpha1.Release) bool {
		return isTrue(object, v1alpha1.ConditionReady) || stall(object) != nil
	}))
}

func (pawl) uninstall(e *h.Env) error {
	return stall(e.Release(releaseName).Delete().Await("deletion or Stalled", func(object *v1alpha1.Release) bool {
		return object == nil || stall(object) != nil
	}))
}

func isTrue(object *v1alpha1.Release, conditionType string) bool {
	condition := h.Current(object, conditionType)
	return condition != nil && condition.Status == metav1.ConditionTrue
}

func stall(object *v1alpha1.Release) error {
	if !isTrue(object, v1alpha1.ConditionStalled) {
		return nil
	}
	condition := h.Current(object, v1alpha1.ConditionStalled)
	return errors.New(condition.Reason + ": " + condition.Message)
}
