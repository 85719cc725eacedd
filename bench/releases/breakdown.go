package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"pawl.dev/pawl/bench/internal/meter"
)

// printRequests breaks requests down, if that is wanted.
func (b *bench) printRequests(title string, requests meter.Requests, operations int) {
	if !b.verbose {
		return
	}
	fmt.Printf("%s: %d reads, %d writes and %d requests for the lease. With those of Kubernetes and of the benchmark, "+
		"and the API server's time from request to answer:\n\n", title, requests.Reads, requests.Writes, requests.Leases)
	printTable(breakdown(requests, operations))
}

// breakdown has a row for each kind of request, with the one that took most time first.
func breakdown(requests meter.Requests, operations int) [][]string {
	counts, codes := map[meter.Route]int{}, map[meter.Route][]string{}
	for call, count := range requests.Everyone {
		counts[call.Route] += count
		codes[call.Route] = append(codes[call.Route], fmt.Sprintf("%s: %d", call.Code, count))
	}
	// A watch lasts as long as its client likes.
	spent := maps.Clone(requests.Spent)
	maps.DeleteFunc(spent, func(route meter.Route, _ time.Duration) bool { return route.Verb == "WATCH" })
	var total time.Duration
	for _, took := range spent {
		total += took
	}
	rows := [][]string{{"Resource", "Verb", "Requests by code", "Each", "Time", "Time of one", "Share of the time"}}
	for _, route := range slices.SortedFunc(maps.Keys(counts), func(a, b meter.Route) int {
		return cmp.Or(cmp.Compare(spent[b], spent[a]), cmp.Compare(a.Resource, b.Resource))
	}) {
		verb := route.Verb
		if route.DryRun {
			verb += ", dry run"
		}
		slices.Sort(codes[route])
		each := fmt.Sprintf("%.2f", float64(counts[route])/float64(operations))
		times := []string{notApplicable, notApplicable, notApplicable}
		if took := spent[route]; took > 0 {
			share := fmt.Sprintf("%.1f%%", 100*took.Seconds()/total.Seconds())
			times = []string{duration(took), duration(took / time.Duration(counts[route])), share}
		}
		rows = append(rows, append([]string{route.Resource, verb, strings.Join(codes[route], ", "), each}, times...))
	}
	return rows
}
