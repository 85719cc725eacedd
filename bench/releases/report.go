package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"pawl.dev/pawl/bench/internal/meter"
)

// notApplicable fills a cell that has no figure.
const notApplicable = "n/a"

// verdict is a figure beside its target.
type verdict struct {
	measure, figure, target string
	met                     bool
}

func printVerdicts(verdicts ...verdict) {
	rows := [][]string{{"Measure", "Result", "Target"}}
	for _, v := range verdicts {
		if !v.met {
			v.target += ", **missed**"
		}
		rows = append(rows, []string{v.measure, v.figure, v.target})
	}
	printTable(rows)
}

// printTable prints Markdown. The first row is the header.
func printTable(rows [][]string) {
	for i, row := range rows {
		fmt.Println("| " + strings.Join(row, " | ") + " |")
		if i == 0 {
			fmt.Println(strings.Repeat("|---", len(row)) + "|")
		}
	}
	fmt.Println()
}

// result is what a subject measured.
type result struct {
	title  string
	phases phases
}

func (b *bench) printPhases(results ...result) {
	rows := [][]string{{
		"Subject", "Phase", "Time", "CPU each", "Requests each", "Peak memory",
		"API server CPU each", "etcd CPU each", "Controller manager CPU each",
	}}
	for _, r := range results {
		for _, p := range r.phases {
			peak := notApplicable
			if p.peak > 0 {
				peak = p.peak.String()
			}
			rows = append(rows, []string{
				r.title, string(p.verb), duration(p.took), duration(p.each(p.cpu)), fmt.Sprintf("%.1f", p.requestsEach()), peak,
				duration(p.each(p.servers.apiServer)), duration(p.each(p.servers.etcd)),
				duration(p.each(p.servers.controllerManager)),
			})
		}
	}
	printTable(rows)
	for _, r := range results {
		for _, p := range r.phases {
			b.printRequests(r.title+", "+string(p.verb), p.requests, p.operations)
		}
	}
}

func duration(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d >= 100*time.Millisecond:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

// ratioAtMost compares two times.
func ratioAtMost(measure string, own, other time.Duration, limit float64) verdict {
	ratio := own.Seconds() / other.Seconds()
	reached := fmt.Sprintf("%.2fx (%s to %s)", ratio, duration(own), duration(other))
	return verdict{measure, reached, fmt.Sprintf("at most %gx", limit), ratio <= limit}
}

// figure has no target.
func figure(measure, value string) verdict { return verdict{measure, value, notApplicable, true} }

func none(measure string, count int) verdict {
	return verdict{measure, fmt.Sprint(count), "none", count == 0}
}

func memoryAtMost(measure string, used, limit meter.MiB) verdict {
	return verdict{measure, used.String(), "at most " + limit.String(), used <= limit}
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
