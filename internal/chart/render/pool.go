package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/lru"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/fault"
)

const (
	idleLifetime = 2 * time.Minute
	// A refusal expires because a render also depends on what its lookups find.
	refusalLifetime = time.Hour
	remembered      = 1024
	// slowJob is how long a job keeps others from starting a child beside it. See Pool.turns.
	slowJob = 250 * time.Millisecond
)

var errClosed = fault.Transient(ReasonInterrupted, "the renderer is shutting down; try again after it has restarted")

// Pool renders charts in child processes. It is safe for concurrent use.
type Pool struct {
	options      Options
	idleLifetime time.Duration
	// slots holds a token for each job that is running.
	slots chan struct{}
	// turns holds a token for each job that is not yet slow. More children than
	// there are processors to spare would cost memory, and finish nothing sooner.
	turns    chan struct{}
	infos    *lru.Cache            // archive digest → ChartInfo
	refusals *cache.LRUExpireCache // archive digest or digest of a request → error

	open     context.Context
	shutDown context.CancelFunc
	jobs     sync.WaitGroup

	mu sync.Mutex
	// idle is a stack: the warmest child works, and the others grow old and exit.
	idle []idleWorker
}

type idleWorker struct {
	*worker
	expiry *time.Timer
}

// NewPool returns a pool whose children start when they are first needed, and
// exit when they have been idle for a while or this process dies. The program
// must call ServeIfChild.
func NewPool(options Options) *Pool {
	options.Workers = cmp.Or(max(options.Workers, 0), DefaultWorkers)
	options.Timeout = cmp.Or(max(options.Timeout, 0), DefaultTimeout)
	options.MemoryBytes = cmp.Or(max(options.MemoryBytes, 0), DefaultMemoryBytes)
	options.OutputBytes = cmp.Or(max(options.OutputBytes, 0), DefaultOutputBytes)
	options.Budget = cmp.Or(options.Budget, budget.New(budget.DefaultBytes))
	open, shutDown := context.WithCancel(context.Background())
	return &Pool{
		options:      options,
		idleLifetime: idleLifetime,
		slots:        make(chan struct{}, options.Workers),
		turns:        make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		infos:        lru.New(remembered),
		refusals:     cache.NewLRUExpireCache(remembered),
		open:         open,
		shutDown:     shutDown,
	}
}

// Budget is the one that the pool's children draw on.
func (p *Pool) Budget() *budget.Budget { return p.options.Budget }

// Close interrupts the renders in progress and returns when every child has ended.
func (p *Pool) Close() {
	p.mu.Lock()
	p.shutDown()
	p.mu.Unlock()
	p.jobs.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		idle.expiry.Stop()
		idle.stop()
	}
	p.idle = nil
}

// Inspect identifies a chart. The answer, or the refusal, is cached by digest.
func (p *Pool) Inspect(ctx context.Context, archive Archive) (ChartInfo, error) {
	archive = archive.withDigest()
	if info, ok := p.infos.Get(archive.Digest); ok {
		return info.(ChartInfo), nil
	}
	done, err := p.run(ctx, archive.Digest, task{archive: archive})
	if err != nil {
		return ChartInfo{}, err
	}
	p.infos.Add(archive.Digest, done.Info)
	return done.Info, nil
}

// Render renders a chart. Its error is a fault, unless ctx ended first. An
// error from request.Lookup is returned wrapped.
func (p *Pool) Render(ctx context.Context, request Request) (*Result, error) {
	request.Chart = request.Chart.withDigest()
	// Loading as a job of its own blames a bad archive whatever the values are.
	if _, err := p.Inspect(ctx, request.Chart); err != nil {
		return nil, err
	}
	done, err := p.runRequest(ctx, request)
	if err != nil {
		return nil, err
	}
	return done.Result, nil
}

// ExpandValues runs a template within the limits of a render. Its error is a fault, unless ctx ended first.
func (p *Pool) ExpandValues(ctx context.Context, template ValuesTemplate) (values.Values, error) {
	done, err := p.runRequest(ctx, Request{ValuesTemplate: &template})
	if err != nil {
		return nil, err
	}
	return done.Values, nil
}

func (a Archive) withDigest() Archive {
	if a.Digest == "" {
		a.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(a.Data))
	}
	return a
}

// runRequest keys a job by the inputs that decide whether it passes a limit.
func (p *Pool) runRequest(ctx context.Context, request Request) (*outcome, error) {
	inputs := request
	inputs.ClockShift = 0
	inputs.Capabilities.APIVersions = slices.Sorted(slices.Values(inputs.Capabilities.APIVersions))
	encoded, err := encoding.Marshal(inputs)
	if err != nil {
		return nil, unfitValues(err)
	}
	key := fmt.Sprintf("%s/%x", request.Chart.Digest, sha256.Sum256(encoded))
	return p.run(ctx, key, task{job: job{Request: &request}, archive: request.Chart})
}

func unfitValues(err error) error {
	return fault.Permanent(ReasonValuesInvalid,
		"the values cannot be given to a chart: %w; use only maps, lists, strings, 64-bit numbers, booleans and nulls", err)
}

// run gives one job to a child, unless the input named key was refused before. The key may be empty.
func (p *Pool) run(ctx context.Context, key string, next task) (done *outcome, err error) {
	next.room = p.options.Budget.Claim(budget.Rendering)
	defer next.room.Release()
	err = next.room.Run(ctx, func() (err error) {
		done, err = p.try(ctx, key, next)
		return err
	})
	return done, err
}

func (p *Pool) try(ctx context.Context, key string, next task) (*outcome, error) {
	if err := p.refusal(key); err != nil {
		return nil, err
	}
	if err := p.enter(ctx); err != nil {
		return nil, err
	}
	defer p.leave()
	if err := p.acquire(ctx, p.turns); err != nil {
		return nil, err
	}
	endTurn := sync.OnceFunc(func() { <-p.turns })
	defer endTurn()
	defer time.AfterFunc(slowJob, endTurn).Stop()
	// The same input may have been refused while this job waited for its slot.
	if err := p.refusal(key); err != nil {
		return nil, err
	}

	child, err := p.take()
	if err != nil {
		return nil, err
	}
	defer p.giveBack(child)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.open, func() { cancel(errClosed) })()

	done, err := child.do(ctx, next)
	if key != "" && (fault.ReasonOf(err) == ReasonLimitExceeded || next.Request == nil && fault.IsPermanent(err)) {
		p.refusals.Add(key, err, refusalLifetime)
	}
	return done, err
}

func (p *Pool) refusal(key string) error {
	if err, ok := p.refusals.Get(key); ok {
		return err.(error)
	}
	return nil
}

// acquire waits for room in tokens.
func (p *Pool) acquire(ctx context.Context, tokens chan struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case tokens <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.open.Done():
		return errClosed
	}
}

// enter waits for a slot, which leave frees.
func (p *Pool) enter(ctx context.Context) error {
	if err := p.acquire(ctx, p.slots); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		<-p.slots
		return errClosed
	}
	p.jobs.Add(1)
	return nil
}

func (p *Pool) leave() {
	<-p.slots
	p.jobs.Done()
}

func (p *Pool) take() (*worker, error) {
	if child := p.takeIdle(); child != nil {
		return child, nil
	}
	return startWorker(p.options)
}

func (p *Pool) takeIdle() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		last := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		last.expiry.Stop()
		if last.ready() {
			return last.worker
		}
		last.stop()
	}
	return nil
}

func (p *Pool) giveBack(child *worker) {
	if !child.ready() {
		child.stop()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, idleWorker{child, time.AfterFunc(p.idleLifetime, func() { p.retire(child) })})
}

// retire stops a child if it is still idle.
func (p *Pool) retire(child *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.idle, func(idle idleWorker) bool { return idle.worker == child }); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		child.stop()
	}
}
