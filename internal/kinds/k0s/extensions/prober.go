package extensions

import (
	"context"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/k0s"
)

const (
	probePeriod = time.Second
	// probeLooks is how many looks must find no answer. It covers the time from k0s applying the CRD to its controller starting.
	probeLooks = 20
	// reprobeAfter is the pause after an answer.
	reprobeAfter = 10 * time.Second
)

// prober finds out whether the Helm controller of k0s runs. That holds no lease and writes nothing while it is idle,
// but it reports at once on a new Chart that names no chart. The prober is idle until the CRD shows that k0s has started.
type prober struct {
	api   client.Client
	cache client.Reader
	log   *slog.Logger
}

// Start implements manager.Runnable.
func (p *prober) Start(ctx context.Context) error {
	for pause := time.Duration(0); sleep(ctx, pause); {
		builtIn, err := p.check(ctx)
		if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			p.log.Error("Cannot check whether the Helm controller of k0s is off; the Charts wait for that", "error", err)
		}
		if pause = probePeriod; builtIn == k0s.BuiltInRunning {
			pause = reprobeAfter
		}
	}
	return nil
}

func (p *prober) check(ctx context.Context) (k0s.BuiltIn, error) {
	crd := k0s.CRDStub()
	if err := p.cache.Get(ctx, client.ObjectKeyFromObject(crd), crd); err != nil {
		return k0s.BuiltInOff, err
	}
	known := k0s.BuiltInOf(crd)
	if known == k0s.BuiltInOff {
		return known, nil
	}
	answered, err := p.ask(ctx)
	switch {
	case err != nil || (answered && known == k0s.BuiltInRunning):
		return known, err
	case answered:
		p.log.Warn("The Helm controller of k0s is running; leaving the Charts to it")
		return k0s.BuiltInRunning, k0s.BuiltInRunning.Record(ctx, p.api)
	}
	// The lock fails this if k0s has applied the CRD meanwhile. Out of the stack, the CRD also outlives k0s's manifests folder.
	cleared := crd.DeepCopy()
	leaveStack(cleared)
	delete(cleared.Annotations, v1beta1.BuiltInAnnotation)
	if err := p.api.Patch(ctx, cleared, kinds.LockedMergeFrom(crd)); err != nil {
		return known, err
	}
	p.log.Info("The Helm controller of k0s is off")
	return k0s.BuiltInOff, nil
}

// ask gives up on any error, since silence from a k0s that is restarting proves nothing.
func (p *prober) ask(ctx context.Context) (answered bool, err error) {
	probe := &v1beta1.Chart{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1beta1.Namespace, Name: v1beta1.ProbeName},
		Spec:       v1beta1.ChartSpec{ChartName: v1beta1.ProbeName, Namespace: v1beta1.Namespace},
	}
	if err := p.api.Create(ctx, probe); client.IgnoreAlreadyExists(err) != nil {
		return false, err
	}
	for look := 0; look < probeLooks && !answered; look++ {
		if !sleep(ctx, probePeriod) {
			return false, ctx.Err()
		}
		if err := p.api.Get(ctx, client.ObjectKeyFromObject(probe), probe); err != nil {
			return false, err
		}
		answered = probe.Status.Updated != ""
	}
	return answered, p.api.Delete(ctx, probe, client.Preconditions{UID: &probe.UID})
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
