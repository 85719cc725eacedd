package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/bench/internal/meter"
	"pawl.dev/pawl/bench/internal/rig"
	"pawl.dev/pawl/internal/devcluster/port"
)

const logTailLines = 15

// pawl does jobs by writing Releases, as an administrator, for a controller with default flags but for the rename window.
type pawl struct {
	plane      *plane
	program    string
	flags      []string
	log        *os.File
	controller *rig.Controller
	// pprof is empty unless profiles are wanted.
	pprof string
}

// startPawl starts a controller that ends with the plane, and waits until it leads and is idle.
func (b *bench) startPawl(ctx context.Context, p *plane) (*pawl, error) {
	s := &pawl{plane: p, program: filepath.Join(p.dir, "pawl")}
	// Any other process of the same file would take a share of its pages, and flatter the proportional memory.
	program, err := os.ReadFile(b.program)
	if err == nil {
		err = os.WriteFile(s.program, program, 0o700)
	}
	if err != nil {
		return nil, err
	}
	servers := []string{"metrics", "health-probe"}
	if b.profiles != "" {
		servers = append(servers, "pprof")
	}
	for _, server := range servers {
		number, release, err := port.Reserve()
		if err != nil {
			return nil, err
		}
		p.onClose(release)
		address := fmt.Sprint("127.0.0.1:", number)
		s.flags = append(s.flags, "--"+server+"-bind-address="+address)
		if server == "pprof" {
			s.pprof = address
		}
	}
	// A fixed wait before each uninstall would hide the work that is measured.
	s.flags = slices.Concat(s.flags, []string{"--rename-window=0s"}, strings.Fields(b.controllerFlags))
	if s.log, err = os.Create(filepath.Join(p.dir, "controller.log")); err != nil {
		return nil, err
	}
	p.onClose(s.log.Close)
	if err := s.start(); err != nil {
		return nil, err
	}
	p.onClose(func() error { s.controller.Kill(); return nil })
	_, err = s.settle(ctx)
	return s, err
}

func (s *pawl) start() error {
	controller, err := rig.StartController(s.program, s.plane.kubeconfig, s.log, s.flags...)
	if err == nil {
		s.controller = controller
	}
	return err
}

// settle is the plane's, but fails if the controller has ended, which is quiet too.
func (s *pawl) settle(ctx context.Context) (meter.Requests, error) {
	ctx, cancel := s.controller.Guard(ctx)
	defer cancel()
	counts, err := s.plane.settle(ctx)
	return counts, s.explain(err)
}

func (s *pawl) name() string { return pawlName }

func (s *pawl) prepare(j job) (task, error) {
	// Each job changes the spec once, so the generation is the revision.
	goal := rig.Ready(int64(j.revision))
	if j.verb == uninstall {
		goal = rig.Gone
	}
	var names []string
	for _, r := range j.releases {
		names = append(names, r.name)
	}
	return func(ctx context.Context) (time.Duration, error) {
		ctx, cancel := s.controller.Guard(ctx)
		defer cancel()
		took, err := s.plane.Time(ctx, home, names, goal, func(ctx context.Context) error {
			return rig.Each(ctx, connections, j.releases, func(ctx context.Context, _ int, r release) error {
				return s.declare(ctx, j, r)
			})
		})
		return took, s.explain(err)
	}, nil
}

func (s *pawl) declare(ctx context.Context, j job, r release) error {
	object := &v1alpha1.Release{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: r.name}}
	switch j.verb {
	case upgrade:
		return s.plane.API.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"values":`+j.values()+`}}`)))
	case uninstall:
		return s.plane.API.Delete(ctx, object)
	}
	object.Spec = v1alpha1.ReleaseSpec{
		Chart:           v1alpha1.Chart{Repo: j.repo.URL, Name: j.repo.chart.Name(), Version: j.repo.chart.Metadata.Version},
		TargetNamespace: r.namespace,
		Values:          &runtime.RawExtension{Raw: []byte(j.values())},
		Wait:            &j.wait,
	}
	if r.kubeconfig != "" {
		object.Spec.KubeConfig = &v1alpha1.KubeConfig{SecretRef: v1alpha1.SecretKeyRef{Name: r.kubeconfig, Key: kubeconfigKey}}
	}
	return s.plane.API.Create(ctx, object)
}

func (s *pawl) cpu() time.Duration { return meter.CPU(s.pids()...) }

func (s *pawl) pids() []int { return meter.Family(s.controller.PID()) }

// explain quotes the controller's log, which goes with the plane.
func (s *pawl) explain(err error) error {
	if err == nil {
		return nil
	}
	log, readErr := os.ReadFile(s.log.Name())
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
	return errors.Join(fmt.Errorf("%w\nThe controller's log ends:\n%s", err, tail), readErr)
}
