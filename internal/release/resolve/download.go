package resolve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// downloadPatience is how long a worker waits for a source before it leaves the download to wake the release.
const downloadPatience = 300 * time.Millisecond

// errSlow is the timeout of that wait.
var errSlow = errors.New("fetching chart")

// ResultOf is release.ResultOf for a step that may fetch a chart, and waits if that takes long.
func ResultOf(err error) release.Result {
	if errors.Is(err, errSlow) {
		return release.Wait(release.Progressing, release.ReasonPreparing, 0, "%s", err)
	}
	return release.ResultOf(err)
}

// download is a fetch that may outlast the pass that began it.
type download struct {
	key   records.Digest
	done  chan struct{}
	chart *Chart
	err   error
}

// getChart runs beside the pass, so it must not touch it.
type getChart func(context.Context, source.Credentials) (*Chart, error)

// fetch returns the chart behind ref, or errSlow.
func (c *Charts) fetch(ctx context.Context, ref source.Ref, maxAge time.Duration) (*Chart, error) {
	return c.fetchIn(ctx, &c.Memory.download, ref, c.fromArchive(ref, maxAge))
}

// fetchIn keeps a slow download in slot, for a later pass to collect.
func (c *Charts) fetchIn(ctx context.Context, slot **download, ref source.Ref, get getChart) (*Chart, error) {
	if c.Inputs.accessErr != nil {
		return nil, c.Inputs.accessErr
	}
	key := records.DigestOf(string(sourceDigest(ref)), c.Inputs.AccessVersion, c.headKey(), c.Intent.Refresh,
		fmt.Sprint(ref.PlainHTTP, ref.InsecureSkipTLSVerify, ref.PassCredentials))
	if tokens := [2]string{c.Intent.Retry, c.Intent.Refresh}; tokens != c.Memory.askedWith {
		c.Memory.askedWith, c.Memory.asked = tokens, c.Now()
	}
	if *slot == nil || (*slot).key != key {
		*slot = &download{key: key, done: make(chan struct{})}
		// The fetcher and the renderer have deadlines of their own.
		go (*slot).run(context.WithoutCancel(ctx), get, c.Inputs.credentials.Hurried(c.Memory.asked), c.Now, c.Wake)
	}
	current := *slot
	var impatient <-chan time.Time
	if !c.ForCommand {
		impatient = time.After(downloadPatience)
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-current.done:
		*slot = nil
		return current.chart, current.err
	case <-impatient:
		return nil, fmt.Errorf("%w %s", errSlow, ref)
	}
}

func (d *download) run(ctx context.Context, get getChart, credentials source.Credentials, now func() time.Time, wake func()) {
	began := now()
	d.err = fault.Guard(func() (err error) {
		d.chart, err = get(ctx, credentials)
		return err
	})
	if close(d.done); now().Sub(began) > downloadPatience/2 {
		wake()
	}
}

func (s Sources) fromArchive(ref source.Ref, maxAge time.Duration) getChart {
	return func(ctx context.Context, credentials source.Credentials) (*Chart, error) {
		fetched, err := s.Fetcher.Fetch(ctx, ref, credentials, maxAge)
		if err != nil {
			return nil, err
		}
		chart, err := s.inspect(ctx, render.Archive{Data: fetched.Data, Digest: fetched.Digest}, credentials, "")
		if err == nil {
			chart.listedAs = fetched.Version
			err = chart.relabel(ref.Artifact)
		}
		if err != nil {
			return nil, err
		}
		return chart, nil
	}
}

// relabel gives the chart the version that an artifact calls for. That and its name are then all that counts,
// since an artifact may be built again from files that have not been released.
func (c *Chart) relabel(artifact *source.Artifact) (err error) {
	if artifact != nil {
		c.Version, err = artifact.VersionOf(c.Version)
		c.Archive.Version, c.Content = c.Version, records.DigestOf("artifact", c.Name, c.Version)
	}
	return err
}

func (s Sources) inspect(ctx context.Context, archive render.Archive, credentials source.Credentials, commit string) (*Chart, error) {
	archive.Schemas = func(ctx context.Context, address string) ([]byte, error) {
		return s.Fetcher.Schema(ctx, address, credentials)
	}
	info, err := s.Renderer.Inspect(ctx, archive)
	if err != nil {
		return nil, err
	}
	return &Chart{
		Archive: archive,
		Chart: records.Chart{
			Name: info.Name, Version: info.Version, AppVersion: info.AppVersion, Digest: archive.Digest, Commit: commit,
		},
		Content: records.DigestOf(info.ContentDigest),
	}, nil
}
