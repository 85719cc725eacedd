package ui

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"sync"

	"github.com/chromedp/chromedp"

	h "pawl.dev/pawl/test/internal/harness"
)

// chromium is shared by the tests that run at once, since it costs more to start than a test does.
var chromium struct {
	sync.Mutex
	context context.Context
	stop    context.CancelFunc
	users   int
}

// useChromium starts the browser unless it runs. The last test to end stops it.
func useChromium(e *h.Env) context.Context {
	e.T.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(findChromium(e)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.StartTimeout(h.Patience))
	chromium.Lock()
	defer chromium.Unlock()
	e.T.Cleanup(func() {
		chromium.Lock()
		defer chromium.Unlock()
		if chromium.users--; chromium.users == 0 {
			chromium.stop()
		}
	})
	if chromium.users++; chromium.users == 1 {
		var allocator context.Context
		allocator, chromium.stop = chromedp.NewExecAllocator(context.Background(), options...)
		chromium.context, _ = chromedp.NewContext(allocator) // It ends with the allocator.
		e.Must(chromedp.Do(chromium.context))
	}
	return chromium.context
}

func findChromium(e *h.Env) string {
	// GitHub's Ubuntu runners have both, and AppArmor lets only Chrome start its sandbox there.
	for _, name := range []string{"google-chrome", "chromium", "chromium-browser"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		e.T.Fatal("chromium is not on PATH")
	}
	e.T.Skip("chromium is not on PATH; install it to test the web page")
	return ""
}
