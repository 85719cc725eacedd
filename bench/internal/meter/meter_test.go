package meter

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
)

func TestRequestsAreSplitBySchemaAndLeaveOutLeases(t *testing.T) {
	counts, err := parseRequests([]byte(`# TYPE apiserver_request_total counter
apiserver_flowcontrol_dispatched_requests_total{flow_schema="exempt",priority_level="exempt"} 900
apiserver_flowcontrol_dispatched_requests_total{flow_schema="measured-leases",priority_level="exempt"} 40
apiserver_flowcontrol_dispatched_requests_total{flow_schema="measured-reads",priority_level="exempt"} 3
apiserver_flowcontrol_dispatched_requests_total{flow_schema="measured-writes",priority_level="exempt"} 5
apiserver_request_total{code="200",dry_run="",resource="leases",subresource="",verb="PUT"} 41
apiserver_request_total{code="200",dry_run="",resource="releases",subresource="status",verb="PATCH"} 2
apiserver_request_total{code="200",dry_run="",resource="secrets",subresource="",verb="LIST"} 7
`))
	if err != nil {
		t.Fatal(err)
	}
	status := counts.Everyone[Call{Route{Verb: "PATCH", Resource: "releases/status"}, "200"}]
	if counts.Total() != 8 || counts.Leases != 40 || counts.EveryonesWrites() != 2 || status != 2 {
		t.Errorf("got %+v", counts)
	}
	if _, err := parseRequests(nil); err == nil {
		t.Error("a page without the counter reads as no requests")
	}
}

func TestTimeIsAddedUpOverScopesAndKeepsDryRunsApart(t *testing.T) {
	read := func(applies int, seconds float64) Requests {
		counts, err := parseRequests(fmt.Appendf(nil, `%s{flow_schema="exempt"} 1
apiserver_request_total{code="200",dry_run="",resource="secrets",verb="APPLY"} %d
apiserver_request_total{code="200",dry_run="All",resource="secrets",verb="APPLY"} %[2]d
apiserver_request_total{code="200",dry_run="",resource="secrets",verb="GET"} 1
apiserver_request_duration_seconds_sum{dry_run="",resource="secrets",scope="resource",verb="APPLY"} %g
apiserver_request_duration_seconds_sum{dry_run="",resource="secrets",scope="namespace",verb="APPLY"} %[3]g
apiserver_request_duration_seconds_sum{dry_run="All",resource="secrets",scope="resource",verb="APPLY"} %[3]g
apiserver_request_duration_seconds_sum{dry_run="",resource="secrets",scope="resource",verb="GET"} 9
`, bySchema, applies, seconds))
		if err != nil {
			t.Fatal(err)
		}
		return counts
	}
	want := map[Route]time.Duration{{"APPLY", "secrets", false}: time.Second, {"APPLY", "secrets", true}: time.Second / 2}
	if got := read(5, 0.75).Since(read(2, 0.25)).Spent; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAChildCountsWhileItLivesAndItsCPUAfterwards(t *testing.T) {
	if err := Supported(); err != nil {
		t.Skip(err)
	}
	self := os.Getpid()
	before := CPU(self)
	cmd := exec.Command("sh", "-c", `i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; read -r _; true`)
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	if family := Family(self); !slices.Contains(family, cmd.Process.Pid) {
		t.Errorf("the family %v lacks the child %d", family, cmd.Process.Pid)
	}
	input.Close()
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	// User and system time are each rounded down to a tick.
	if got, used := CPU(self)-before, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(); got < used-2*tick {
		t.Errorf("counted %s, but the child alone used %s", got, used)
	}
}
