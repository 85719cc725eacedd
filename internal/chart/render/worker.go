package render

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
)

// A child that reaches the deadline having had less than 1/starvedShare of it
// on a processor was kept waiting, and the chart is not to blame.
const starvedShare = 10

var (
	errDeadline = errors.New("deadline passed")
	errMemory   = errors.New("memory limit passed")
)

// worker is the parent's handle on one child. It does one job at a time.
type worker struct {
	options            Options
	cmd                *exec.Cmd
	toChild, fromChild *os.File
	stderr             prefixBuffer
	exited             chan struct{}
	// midJob stays set if a job does not reach its outcome.
	midJob bool
	// cpu is the processor time that finished jobs used.
	cpu time.Duration
}

func startWorker(options Options) (*worker, error) {
	w := &worker{options: options, exited: make(chan struct{})}
	if err := w.start(); err != nil {
		return nil, fault.Transient(ReasonInterrupted,
			"cannot start a render process: %w; check the limits on processes, open files and memory", err)
	}
	go func() {
		_ = w.cmd.Wait() // explain reads the status from ProcessState.
		close(w.exited)
	}()
	return w, nil
}

func (w *worker) start() error {
	program, err := ownExecutable()
	if err != nil {
		return err
	}
	childIn, toChild, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childIn.Close()
	fromChild, childOut, err := os.Pipe()
	if err != nil {
		toChild.Close()
		return err
	}
	defer childOut.Close()

	w.toChild, w.fromChild = toChild, fromChild
	w.cmd = &exec.Cmd{
		Path:       program,
		Args:       []string{os.Args[0], childFlag},
		Env:        []string{},
		Dir:        "/",
		Stderr:     &w.stderr,
		ExtraFiles: []*os.File{childIn, childOut},
		// A terminal's Ctrl-C is for the parent, which decides what to interrupt.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := w.cmd.Start(); err != nil {
		toChild.Close()
		fromChild.Close()
		return err
	}
	return nil
}

// ready reports whether the child can take another job.
func (w *worker) ready() bool {
	select {
	case <-w.exited:
		return false
	default:
		return !w.midJob
	}
}

func (w *worker) kill() {
	_ = w.cmd.Process.Kill() // It fails only if the child has ended.
	<-w.exited
}

func (w *worker) stop() {
	w.kill()
	w.toChild.Close()
	w.fromChild.Close()
}

// task is a job with what the child may ask for while it works.
type task struct {
	job
	archive Archive
	files   Files
	room    *budget.Claim
}

// do runs one job within the limits.
func (w *worker) do(ctx context.Context, next task) (*outcome, error) {
	next.Digest, next.MemoryBytes, next.OutputBytes = next.archive.Digest, w.options.MemoryBytes, w.options.OutputBytes
	next.Partial, next.Version = next.archive.Partial, next.archive.Version
	encoded, err := encoding.Marshal(next.job)
	if err != nil {
		return nil, unfitValues(err)
	}
	lookups := lookupServer{schemas: next.archive.Schemas}
	if next.Request != nil {
		lookups.find = next.Request.Lookup
	}

	done, err := w.supervise(ctx, next.room, func(ctx context.Context) (*outcome, error) {
		return w.converse(ctx, encoded, next, &lookups)
	})
	if err == nil && next.room.Size() > 0 {
		// A child may not stay large once its claim has ended.
		if resident, _ := residentBytes(w.cmd.Process.Pid); resident > w.usualBytes() {
			w.kill()
		}
	}
	switch {
	case err != nil:
		w.kill()
		return nil, w.explain(err, lookups.spent)
	case lookups.err != nil:
		return nil, lookups.err
	case done.Failure != nil:
		return nil, fault.Permanent(done.Failure.Reason, "%s", done.Failure.Message)
	}
	return done, nil
}

// usualBytes is how large a child may be without a claim on the budget.
func (w *worker) usualBytes() int64 { return w.options.MemoryBytes / 8 * 3 }

// supervise runs work beside a watchdog. Killing the child breaks both pipes,
// so work cannot stay blocked on them.
func (w *worker) supervise(ctx context.Context, room *budget.Claim, work func(context.Context) (*outcome, error)) (*outcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, w.options.Timeout, errDeadline)
	defer cancel()
	finished := make(chan struct{})
	watched := make(chan error, 1)
	go func() {
		err := w.watch(ctx, room, finished)
		if err != nil {
			cancel()
			w.kill()
		}
		watched <- err
	}()

	w.midJob = true
	done, err := work(ctx)
	if err == nil || ctx.Err() == nil {
		close(finished)
	}
	if cause := <-watched; cause != nil {
		return nil, cause
	}
	if err != nil {
		return nil, err
	}
	w.midJob, w.cpu = false, done.CPU
	return done, nil
}

// watch returns the reason to kill the child, or nil once finished is closed.
func (w *worker) watch(ctx context.Context, room *budget.Claim, finished <-chan struct{}) error {
	ticker := time.NewTicker(memoryPollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			return nil
		case <-ctx.Done():
			if cause := context.Cause(ctx); errors.Is(cause, errDeadline) || errors.Is(cause, errClosed) {
				return cause
			}
			return ctx.Err()
		case <-ticker.C:
		}
		resident, err := residentBytes(w.cmd.Process.Pid)
		if err != nil {
			// Either the child has ended, or it would run without a cap.
			return fmt.Errorf("cannot measure its memory: %w", err)
		}
		if resident > w.options.MemoryBytes {
			return errMemory
		}
		if resident > w.usualBytes() {
			if err := room.Need(w.options.MemoryBytes-w.usualBytes(), 0); err != nil {
				return err
			}
		}
	}
}

// converse sends the job and answers the child until it reports an outcome.
func (w *worker) converse(ctx context.Context, encodedJob []byte, current task, lookups *lookupServer) (*outcome, error) {
	if err := writeFrame(w.toChild, encodedJob); err != nil {
		return nil, err
	}
	replies := bufio.NewReader(w.fromChild) // Nothing follows the outcome, so nothing is left in it.
	for {
		payload, err := readFrame(replies, w.options.OutputBytes)
		if err != nil {
			return nil, err
		}
		var next message
		if err := decoding.Unmarshal(payload, &next); err != nil {
			return nil, err
		}
		switch {
		case next.Outcome != nil:
			return next.Outcome, next.Outcome.readBulk(replies, w.options.OutputBytes-int64(len(payload)))
		case next.Lookup != nil, next.Schema != "":
			answer := lookups.serve(ctx, next)
			if err = ctx.Err(); err == nil {
				err = send(w.toChild, answer)
			}
		case next.NeedArchive:
			err = writeFrame(w.toChild, current.archive.Data)
		case next.File != "" && current.files != nil:
			err = send(w.toChild, lookUpFile(current.files, next.File))
		}
		if err != nil {
			return nil, err
		}
	}
}

// explain says why a child, now dead, did not finish its job.
func (w *worker) explain(cause error, inLookups time.Duration) error {
	stderr := string(w.stderr)
	switch {
	case errors.Is(cause, context.Canceled), errors.Is(cause, context.DeadlineExceeded), errors.Is(cause, errClosed),
		budget.IsShortage(cause):
		return cause
	case errors.Is(cause, errDeadline):
		return w.explainDeadline(inLookups)
	case errors.Is(cause, errFrameTooLarge):
		return outputTooLarge(w.options.OutputBytes)
	case strings.Contains(stderr, "fatal error: stack overflow"):
		return fault.Permanent(ReasonLimitExceeded,
			"the chart recurses without end; "+
				"look for a template or a value that passes itself to tpl, or a map that contains itself")
	// One allocation larger than the machine is refused before watch can see it.
	case errors.Is(cause, errMemory), strings.Contains(stderr, "out of memory"):
		return fault.Permanent(ReasonLimitExceeded,
			"the chart needs more than %s of memory; look for a huge until, seq or repeat, or a value that passes itself to tpl",
			fault.Bytes(w.options.MemoryBytes))
	}
	detail, _, _ := strings.Cut(stderr, "\n")
	return fault.Transient(ReasonInterrupted,
		"the render process ended early (%s: %s); if this repeats, check whether the machine or container is short of memory",
		w.cmd.ProcessState, cmp.Or(detail, cause.Error()))
}

func (w *worker) explainDeadline(inLookups time.Duration) error {
	timeout := w.options.Timeout
	used := w.cmd.ProcessState.UserTime() + w.cmd.ProcessState.SystemTime() - w.cpu
	switch {
	case used >= timeout/starvedShare:
		return fault.Permanent(ReasonLimitExceeded,
			"the chart did not render within %s; look for a loop that is endless, or whose length comes from a value", timeout)
	case inLookups >= timeout/2:
		return fault.Transient(ReasonLookupFailed,
			"the chart did not render within %s because its lookups were slow; "+
				"check the health of the API server, and of any server that its schema refers to", timeout)
	}
	return fault.Transient(ReasonInterrupted,
		"the chart did not render within %s because it got too little processor time; if this repeats, give Pawl more CPU",
		timeout)
}

// prefixBuffer keeps the start of what is written to it, where a Go program
// says why it crashed.
type prefixBuffer []byte

func (b *prefixBuffer) Write(data []byte) (int, error) {
	const keep = 4 << 10
	*b = append(*b, data[:min(len(data), keep-len(*b))]...)
	return len(data), nil
}
