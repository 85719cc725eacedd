package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/kube/manifest"
)

const (
	// fluxFiles says what -flux must name. The CRDs' files have the names under which Flux publishes them.
	fluxFiles   = "helm-controller, source-controller, helm-controller.crds.yaml and source-controller.crds.yaml"
	helpTimeout = 10 * time.Second
)

// fluxProgram is one of Flux's controllers.
type fluxProgram struct {
	name string
	// telltale is a flag that no other has.
	telltale string
	// kinds are those without which it does not start, as VERSION/KIND.
	kinds []string
}

var (
	helmController   = fluxProgram{"helm-controller", "--snapshot-digest-algo", []string{"v2/HelmRelease"}}
	sourceController = fluxProgram{"source-controller", "--helm-cache-max-size", []string{
		"v1/Bucket", "v1/GitRepository", "v1/HelmChart", "v1/HelmRepository", "v1/OCIRepository",
	}}
)

// fluxBuild is a Flux that was built elsewhere.
type fluxBuild struct {
	dir  string
	crds string
}

// openFlux checks a folder's programs and CRDs, so that a wrong one does not show only minutes into a run.
func openFlux(ctx context.Context, dir string) (*fluxBuild, error) {
	absolute, err := filepath.Abs(dir) // Or "." would have the programs looked for in PATH.
	if err != nil {
		return nil, err
	}
	build := &fluxBuild{dir: absolute}
	for _, program := range []fluxProgram{helmController, sourceController} {
		path := filepath.Join(build.dir, program.name)
		crds, crdsErr := program.readCRDs(path + ".crds.yaml")
		err = errors.Join(err, program.check(ctx, path), crdsErr)
		build.crds += crds + "\n---\n"
	}
	if err != nil {
		return nil, fmt.Errorf("-flux must name a folder with %s, of Flux 2.6 or later:\n%w", fluxFiles, err)
	}
	return build, nil
}

func (f fluxProgram) check(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, helpTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "--help")
	cmd.Env, cmd.WaitDelay = []string{}, time.Second
	help, err := child.Run(cmd)
	switch {
	case strings.Contains(string(help), f.telltale): // Some versions exit with 2 after their help.
		return nil
	case cmd.ProcessState == nil:
		return fmt.Errorf("cannot run %s: %w", f.name, err)
	}
	return fmt.Errorf("%s is not Flux's %s, since its --help does not show %s", path, f.name, f.telltale)
}

func (f fluxProgram) readCRDs(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	objects, err := manifest.Parse(string(text), path)
	if err != nil {
		return "", err
	}
	missing := slices.Clone(f.kinds)
	for _, object := range objects {
		var crd apiextensionsv1.CustomResourceDefinition
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd)
		if err != nil || crd.Kind != "CustomResourceDefinition" {
			return "", errors.Join(fmt.Errorf("%s holds the %s %s, which is no CRD", path, object.GetKind(), object.GetName()), err)
		}
		for _, version := range crd.Spec.Versions {
			missing = slices.DeleteFunc(missing, func(kind string) bool { return kind == version.Name+"/"+crd.Spec.Names.Kind })
		}
	}
	if len(missing) > 0 {
		return "", fmt.Errorf("%s lacks the CRD of %s", path, strings.Join(missing, ", "))
	}
	return string(text), nil
}

// fluxProcess is a running controller of Flux's.
type fluxProcess struct {
	*child.Process
	name, log string
}

// start runs a controller as the measured account until the plane ends. It can take no lease outside a pod.
func (f *fluxBuild) start(p *plane, program fluxProgram, flags ...string) (fluxProcess, error) {
	log, err := os.Create(filepath.Join(p.dir, program.name+".log"))
	if err != nil {
		return fluxProcess{}, err
	}
	defer log.Close()
	// By default these listen on every address.
	onLoopback := []string{"--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0"}
	cmd := exec.Command(filepath.Join(f.dir, program.name), append(onLoopback, flags...)...)
	// No proxy, cloud login or kubeconfig of the user's applies.
	cmd.Env = []string{"HOME=" + p.dir, "TMPDIR=" + p.dir, "KUBECONFIG=" + p.kubeconfig}
	cmd.Stdout, cmd.Stderr = log, log
	process, err := child.Start(cmd)
	if err != nil {
		return fluxProcess{}, err
	}
	p.onClose(func() error { process.Kill(); return nil })
	return fluxProcess{process, program.name, log.Name()}, nil
}

func (f fluxProcess) guard(run task) task {
	return func(ctx context.Context) (time.Duration, error) {
		ctx, cancel := f.Guard(ctx, func(state *os.ProcessState) error { return fmt.Errorf("%s ended (%s)", f.name, state) })
		defer cancel()
		took, err := run(ctx)
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		return took, withLog(err, f.name, f.log)
	}
}

// fluxProcesses are those that a subject needs, which may be none.
type fluxProcesses []fluxProcess

// guard makes a task fail as soon as one of them ends, and quotes their logs if it fails.
func (all fluxProcesses) guard(run task) task {
	for _, process := range all {
		run = process.guard(run)
	}
	return run
}

func (all fluxProcesses) pids() (pids []int) {
	for _, process := range all {
		pids = append(pids, process.PID())
	}
	return pids
}
