package render

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
)

// childFlag looks like a flag so that a program which forgot ServeIfChild, a
// test binary above all, rejects it instead of running again.
const childFlag = "--render-child"

// maxStackBytes is far above what Helm's thousand nested includes need.
const maxStackBytes = 64 << 20

// childQuiet is short, so that a child has shrunk by the time that its parent has most to hold.
const childQuiet = 20 * time.Millisecond

// ServeIfChild serves a Pool and exits if this process is a render child, and
// otherwise returns at once. It must be the first call in main and in TestMain.
func ServeIfChild() {
	if len(os.Args) != 2 || os.Args[1] != childFlag {
		return
	}
	debug.SetMaxStack(maxStackBytes)
	runtime.MemProfileRate = 0
	go budget.TendHeap(context.Background(), childQuiet)
	raiseOOMScore()
	// Kustomize would fetch a URL that is given in place of a file. It cannot run git, for want of a PATH.
	http.DefaultTransport = offline{}
	c := child{parent: newLink(os.NewFile(3, "from parent"), os.NewFile(4, "to parent"))}
	for {
		c.serve(<-c.parent.frames)
	}
}

// link is the child's end of the pipes. The process exits when either breaks.
type link struct {
	frames chan []byte
	out    io.Writer
}

func newLink(in io.Reader, out io.Writer) *link {
	l := &link{frames: make(chan []byte, 1), out: out}
	// Reading never pauses, so the parent's death ends even an endless template.
	go func() {
		for {
			payload, err := readFrame(in, math.MaxInt64)
			if err != nil {
				os.Exit(0)
			}
			l.frames <- payload
		}
	}()
	return l
}

func exitIfUnsent(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (l *link) ask(m message) []byte {
	exitIfUnsent(send(l.out, m))
	return <-l.frames
}

func (l *link) askForFile(name string) (answer fileAnswer) {
	if err := decoding.Unmarshal(l.ask(message{File: name}), &answer); err != nil {
		return fileAnswer{Refusal: &failure{ReasonInterrupted, err.Error()}}
	}
	return answer
}

func (l *link) askForSchema(address string) (text []byte, err error) {
	var answer lookupAnswer
	if err := decoding.Unmarshal(l.ask(message{Schema: address}), &answer); err != nil || answer.Failed {
		return nil, errors.New("it was not loaded") // The parent knows why.
	}
	err = decoding.Unmarshal(answer.Object, &text)
	return text, err
}

type child struct {
	parent *link
	charts chartCache
}

func (c *child) serve(encodedJob []byte) {
	var next job
	var done outcome
	err := decoding.Unmarshal(encodedJob, &next)
	if err != nil {
		err = unfitValues(err)
	} else {
		// A soft target below the parent's hard cap, so that garbage alone never reaches it.
		debug.SetMemoryLimit(next.MemoryBytes / 4 * 3)
		done, err = c.do(next)
		c.makeRoom(next.MemoryBytes)
	}
	if err != nil {
		done = outcome{Failure: &failure{Reason: fault.ReasonOf(err), Message: shorten(err.Error())}}
	}
	done.CPU = processorTime()
	exitIfUnsent(sendOutcome(c.parent.out, &done))
}

func (c *child) do(next job) (done outcome, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Permanent(ReasonChartInvalid, "the chart cannot be processed: %v; check it with helm lint", cause)
		}
	}()
	warnings := &warningLog{}
	slog.SetDefault(slog.New(warnings))

	switch {
	case next.Kustomize != "":
		done.Files, err = kustomizeFolder(c.parent.askForFile, next.Kustomize)
		return done, err
	case next.Request != nil && next.Request.ValuesTemplate != nil:
		done.Values, err = next.Request.ValuesTemplate.expand()
		return done, err
	case next.YAML != nil:
		done.Files, err = next.YAML.chartFiles()
		return done, err
	}

	loaded := c.charts.get(next.Digest)
	if loaded == nil {
		if loaded, err = loadChart(next.Digest, c.parent.ask(message{NeedArchive: true})); err != nil {
			return outcome{}, err
		}
		c.charts.add(loaded)
	}
	done.Info = loaded.info
	if next.Request == nil {
		done.Files, err = loaded.readCRDs(next.CRDs)
		return done, err
	}

	// What loading logged is dropped: warnings must not depend on the cache.
	warnings.messages = nil
	functions := shiftedClockFunctions(next.Request.ClockShift)
	if next.Request.Repeatable {
		functions = repeatableFunctions()
	}
	r := rendering{
		source: loaded, partial: next.Partial, version: next.Version, request: next.Request, functions: functions,
		loadSchema: c.parent.askForSchema, lookup: newLookupFunction(c.parent), outputBytes: next.OutputBytes, warnings: warnings,
	}
	done.Result, err = r.run()
	return done, err
}

// makeRoom keeps what one job leaves behind from counting against the next,
// which may belong to someone else.
func (c *child) makeRoom(memoryBytes int64) {
	if heapBytes() < memoryBytes/4 {
		return
	}
	debug.FreeOSMemory()
	if heapBytes() >= memoryBytes/4 {
		c.charts = chartCache{}
		debug.FreeOSMemory()
	}
}

func heapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
