package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"pawl.dev/pawl/bench/internal/meter"
	"pawl.dev/pawl/bench/internal/rig"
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
func (b *bench) startPawl(ctx context.Context, p *plane, flags ...string) (*pawl, error) {
	s := &pawl{plane: p, program: filepath.Join(p.dir, "pawl")}
	// Any other process of the same file would take a share of its pages, and flatter the proportional memory.
	err := unpack(b.program, s.program)
	if err != nil {
		return nil, err
	}
	servers := []string{"metrics", "health-probe"}
	if b.profiles != "" {
		servers = append(servers, "pprof")
	}
	for _, server := range servers {
		address, err := p.reserveAddress()
		if err != nil {
			return nil, err
		}
		s.flags = append(s.flags, "--"+server+"-bind-address="+address)
		if server == "pprof" {
			s.pprof = address
		}
	}
	// A fixed wait before each uninstall would hide the work that is measured.
	s.flags = slices.Concat(s.flags, []string{"--rename-window=0s"}, flags, strings.Fields(b.controllerFlags))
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

func (s *pawl) profiler() meter.Profiler { return meter.Profiler{Address: s.pprof} }

func (s *pawl) name() string { return pawlName }

func (s *pawl) prepare(j job) (task, error) {
	return func(ctx context.Context) (time.Duration, error) { return s.serve(ctx, asReleases, j) }, nil
}

func (s *pawl) serve(ctx context.Context, kind declarations, j job) (time.Duration, error) {
	ctx, cancel := s.controller.Guard(ctx)
	defer cancel()
	took, err := s.plane.declare(ctx, kind, j)
	return took, s.explain(err)
}

func (s *pawl) cpu() time.Duration { return meter.CPU(s.pids()...) }

func (s *pawl) pids() []int { return meter.Family(s.controller.PID()) }

func (s *pawl) explain(err error) error { return withLog(err, "the controller", s.log.Name()) }

// unpack copies a program in small writes, as an image's layer or the helm CLI's archive is unpacked.
// After one large write, Linux may cache the file in huge pages, and then counts nearly all of it as resident.
func unpack(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(struct{ io.Writer }{target}, struct{ io.Reader }{source}) // Two files would leave it to the kernel.
	return errors.Join(err, target.Close())
}

// withLog adds the end of a program's log to an error, since the file goes with the plane.
func withLog(err error, program, path string) error {
	if err == nil {
		return nil
	}
	log, readErr := os.ReadFile(path)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
	return errors.Join(fmt.Errorf("%w\nThe log of %s ends:\n%s", err, program, tail), readErr)
}
