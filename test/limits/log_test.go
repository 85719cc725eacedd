package limits

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

const (
	outageBegan = "Requests to the API server fail; trying again until it answers"
	outageEnded = "The API server answers again"
)

var logMessage = regexp.MustCompile(`(?m)^time=\S+ level=\S+ msg=("[^"]*"|\S+)`)

// aboutTheProcess returns the messages of a log, without those that tell of a release's progress.
func aboutTheProcess(log string) string {
	var messages []string
	for line := range strings.Lines(log) {
		if found := logMessage.FindStringSubmatch(line); found == nil {
			messages = append(messages, strings.TrimSpace(line))
		} else if !strings.Contains(line, "level=INFO") || !strings.Contains(line, " kind=Release namespace=") {
			messages = append(messages, strings.Trim(found[1], `"`))
		}
	}
	return strings.Join(messages, "\n")
}

// relayTo passes connections on to a proxy. cut ends those that are open, and so their watches, which no policy does.
func relayTo(e *h.Env, proxy *faultproxy.Proxy) (flag string, cut func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	e.T.Cleanup(func() { listener.Close() })
	open := make(chan net.Conn, 1000)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", strings.TrimPrefix(proxy.Config().Host, "https://"))
			if err != nil {
				near.Close()
				continue
			}
			open <- near
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			go func() { _, _ = io.Copy(near, far); near.Close() }()
		}
	}()
	return "--server=https://" + listener.Addr().String(), func() {
		for range len(open) {
			(<-open).Close()
		}
	}
}

func TestAnOutageTakesTwoLinesOfTheLog(t *testing.T) {
	e := parallel(t)
	proxy, kubeconfig := e.Proxy()
	server, cut := relayTo(e, proxy)
	controller := e.StartController(kubeconfig, server, "--log-level=info")
	e.Publish("1.0.0", h.ConfigMap(`"{{ .Release.Name }}"`))
	e.Publish("2.0.0", h.Job("migrate", h.Hook("pre-install")))
	defer hold(e, "migrate")()
	e.Declare("waiting", "chart: {version: 2.0.0}")
	e.AwaitStart("migrate", 1)
	var releases []*h.Release
	for i := range 8 {
		releases = append(releases, e.Declare(fmt.Sprint("web-", i), "").AwaitReady())
	}
	want := "Starting"
	h.Want(e, "the log of a quiet start", aboutTheProcess(controller.Log()), want)

	faults := []faultproxy.Fault{faultproxy.Drop(), faultproxy.Status(http.StatusServiceUnavailable), faultproxy.Drop()}
	for i, fault := range faults {
		var requests, watches atomic.Int32
		proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
			if requests.Add(1); request.Verb == "watch" {
				watches.Add(1)
			}
			return fault
		})
		for _, release := range releases {
			release.Edit(fmt.Sprintf("values: {value: round-%d}", i))
		}
		e.Eventually("work to fail", func() bool { return requests.Load() >= 50 })
		cut()
		e.Eventually("watches to fail", func() bool { return watches.Load() >= 8 })
		proxy.SetPolicy(nil)
		for _, release := range releases {
			release.AwaitReady()
		}
		e.Eventually("the end of the outage", func() bool { return strings.Count(controller.Log(), outageEnded) > i })
		want += "\n" + outageBegan + "\n" + outageEnded
		t.Logf("outage %d failed %d requests", i+1, requests.Load())
	}
	h.Want(e, "the log of three outages", aboutTheProcess(controller.Log()), want)
}

func TestAForbiddenWatchIsLoggedOnce(t *testing.T) {
	e := parallel(t)
	proxy, kubeconfig := e.Proxy()
	var lists atomic.Int32
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.Resource != "configmaps" {
			return nil
		}
		if request.Verb == "list" {
			lists.Add(1)
		}
		return faultproxy.Status(http.StatusForbidden)
	})
	controller := e.StartController(kubeconfig, "--log-level=info")
	e.Eventually("several tries", func() bool { return lists.Load() >= 4 })
	h.Want(e, "lines about the watch", strings.Count(controller.Log(), "Failed to watch"), 1)
	e.WantText(controller.Log(), "level=ERROR", "configmaps", "injected by the fault proxy")
}

func TestALostLeaseIsLoggedOnce(t *testing.T) {
	e := parallel(t)
	proxy, kubeconfig := e.Proxy()
	controller := e.StartController(kubeconfig, "--log-level=info", "--leader-elect", "--leader-election-namespace="+e.Namespace)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Declare("web", "").AwaitReady()
	h.Want(e, "the log of a quiet start", aboutTheProcess(controller.Log()), "Starting\nTook the lease")

	proxy.SetPolicy(func(faultproxy.Request) faultproxy.Fault { return faultproxy.Drop() })
	patient, cancel := context.WithTimeout(t.Context(), h.Patience)
	defer cancel()
	select {
	case <-controller.Done():
	case <-patient.Done():
		t.Fatal("the controller runs on without its lease")
	}
	h.Want(e, "lines about the outage", strings.Count(controller.Log(), outageBegan), 1)
	h.Want(e, "lines about the lease", strings.Count(controller.Log(), "leader election lost"), 1)
	h.Want(e, "lines in all", strings.Count(aboutTheProcess(controller.Log()), "\n")+1, 4)
}
