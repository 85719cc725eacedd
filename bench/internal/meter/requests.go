package meter

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"
)

const (
	bySchema    = "apiserver_flowcontrol_dispatched_requests_total"
	byResource  = "apiserver_request_total"
	timeSpent   = "apiserver_request_duration_seconds_sum"
	longRunning = "apiserver_longrunning_requests"
)

// Requests are counts kept by an API server.
type Requests struct {
	// These are the requests of the account from NewAccount. A watch is one read, and a dry run is a write.
	Reads, Writes, Leases int
	// Everyone has the finished requests of all clients.
	Everyone map[Call]int
	// Spent is how long the API server took over those, which includes its waits for etcd and for a core.
	Spent map[Route]time.Duration
	// Watches is how many all clients have open.
	Watches int
}

// Route is a kind of request.
type Route struct {
	Verb, Resource string
	DryRun         bool
}

// Call is a kind of request, with the status of its answer.
type Call struct {
	Route
	Code string
}

// Total leaves out the requests for a lease, which depend on time and not on work.
func (r Requests) Total() int { return r.Reads + r.Writes }

// EveryonesWrites leaves out leases too.
func (r Requests) EveryonesWrites() (total int) {
	for call, count := range r.Everyone {
		if call.Verb != "GET" && call.Verb != "LIST" && call.Verb != "WATCH" && call.Resource != "leases" {
			total += count
		}
	}
	return total
}

// Since returns what has been added to earlier counts.
func (r Requests) Since(earlier Requests) Requests {
	added := Requests{
		Reads: r.Reads - earlier.Reads, Writes: r.Writes - earlier.Writes, Leases: r.Leases - earlier.Leases,
		Everyone: map[Call]int{}, Spent: map[Route]time.Duration{}, Watches: r.Watches - earlier.Watches,
	}
	for call, count := range r.Everyone {
		if count > earlier.Everyone[call] {
			added.Everyone[call] = count - earlier.Everyone[call]
			added.Spent[call.Route] = r.Spent[call.Route] - earlier.Spent[call.Route]
		}
	}
	return added
}

// CountRequests costs the API server tens of milliseconds, so it must not run while something is timed.
func CountRequests(ctx context.Context, server rest.Interface) (Requests, error) {
	page, err := server.Get().AbsPath("/metrics").
		SetHeader("Accept", "text/plain").SetHeader("Accept-Encoding", "identity").DoRaw(ctx)
	if err != nil {
		return Requests{}, fmt.Errorf("read the API server's metrics: %w", err)
	}
	return parseRequests(page)
}

func parseRequests(page []byte) (Requests, error) {
	// The page has megabytes of histograms. Without their TYPE lines, the samples kept are untyped.
	var wanted bytes.Buffer
	for line := range bytes.Lines(page) {
		name, _, _ := bytes.Cut(line, []byte("{"))
		if slices.Contains([]string{bySchema, byResource, timeSpent, longRunning}, string(name)) {
			wanted.Write(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err != nil {
		return Requests{}, fmt.Errorf("parse the API server's metrics: %w", err)
	}
	if families[bySchema] == nil {
		return Requests{}, fmt.Errorf("the API server has no metric %s, by which requests are counted", bySchema)
	}
	schemas := map[string]int{}
	for _, sample := range families[bySchema].GetMetric() {
		schemas[label(sample, "flow_schema")] += value(sample)
	}
	counts := Requests{
		Reads: schemas[readSchema], Writes: schemas[writeSchema], Leases: schemas[leaseSchema],
		Everyone: map[Call]int{}, Spent: map[Route]time.Duration{},
	}
	for _, sample := range families[byResource].GetMetric() {
		counts.Everyone[Call{routeOf(sample), label(sample, "code")}] += value(sample)
	}
	for _, sample := range families[timeSpent].GetMetric() {
		counts.Spent[routeOf(sample)] += time.Duration(sample.GetUntyped().GetValue() * float64(time.Second))
	}
	for _, sample := range families[longRunning].GetMetric() {
		counts.Watches += value(sample)
	}
	return counts, nil
}

func routeOf(sample *dto.Metric) Route {
	resource := path.Join(label(sample, "resource"), label(sample, "subresource"))
	return Route{Verb: label(sample, "verb"), Resource: resource, DryRun: label(sample, "dry_run") != ""}
}

func value(sample *dto.Metric) int { return int(sample.GetUntyped().GetValue()) }

func label(sample *dto.Metric, name string) string {
	for _, pair := range sample.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
