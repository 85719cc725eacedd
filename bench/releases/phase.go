package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"pawl.dev/pawl/bench/internal/meter"
)

// phase is what one job cost.
type phase struct {
	verb       verb
	operations int
	took       time.Duration
	// servers is the CPU of the control plane while the clock ran.
	servers serverCPU
	// These include what the subject did after the clock had stopped, until it fell quiet.
	cpu      time.Duration
	requests meter.Requests
	peak     meter.MiB
}

type serverCPU struct{ apiServer, etcd, controllerManager time.Duration }

func (p *plane) cpuSince(earlier serverCPU) serverCPU {
	apiServer, controllerManager := p.PIDs()
	return serverCPU{
		apiServer:         meter.CPU(apiServer) - earlier.apiServer,
		etcd:              meter.CPU(p.etcd.PID()) - earlier.etcd,
		controllerManager: meter.CPU(controllerManager) - earlier.controllerManager,
	}
}

func (p phase) each(total time.Duration) time.Duration { return total / time.Duration(p.operations) }

func (p phase) requestsEach() float64 { return float64(p.requests.Total()) / float64(p.operations) }

// phases are one subject's, in the order install, upgrade, uninstall.
type phases []phase

func (p phases) installAndUpgrade() time.Duration { return p[0].took + p[1].took }

func (p phases) uninstall() time.Duration { return p[2].took }

func (p phases) peak() (peak meter.MiB) {
	for _, one := range p {
		peak = max(peak, one.peak)
	}
	return peak
}

// measureAll does jobs on the chart of five objects, and checks what each leaves.
func (b *bench) measureAll(ctx context.Context, p *plane, s subject, jobs []job) (all phases, err error) {
	if err := p.createNamespaces(ctx, jobs[0]); err != nil {
		return nil, err
	}
	if _, err := p.settle(ctx); err != nil {
		return nil, err
	}
	for _, j := range jobs {
		measured, err := b.measure(ctx, p, s, j)
		if err == nil {
			err = p.verify(ctx, j)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, measured)
	}
	return all, nil
}

// measure does a job on a quiet plane, and leaves it quiet.
func (b *bench) measure(ctx context.Context, p *plane, s subject, j job) (phase, error) {
	run, err := s.prepare(j)
	if err != nil {
		return phase{}, err
	}
	before, err := p.requests(ctx)
	if err != nil {
		return phase{}, err
	}
	saveProfile, err := b.profileController(ctx, s, j)
	if err != nil {
		return phase{}, err
	}
	saveServerProfile, err := b.profileAPIServer(ctx, p, s, j)
	if err != nil {
		return phase{}, errors.Join(err, saveProfile())
	}
	result := phase{verb: j.verb, operations: len(j.releases)}
	period := meter.SamplePeriod
	if len(j.releases) == 1 {
		period = meter.ShortSamplePeriod
	}
	stopSampling, cpu, servers := meter.SamplePeak(period, s.pids), s.cpu(), p.cpuSince(serverCPU{})
	result.took, err = run(ctx)
	result.servers, result.cpu = p.cpuSince(servers), s.cpu()-cpu
	var after meter.Requests
	if err = errors.Join(err, saveServerProfile()); err == nil {
		after, err = p.settle(ctx)
	}
	// A controller goes on working. The floor shares this process, which has been reading metrics.
	if s.name() != floorName {
		result.cpu = s.cpu() - cpu
	}
	result.requests, result.peak = after.Since(before), stopSampling()
	if err := errors.Join(err, saveProfile()); err != nil {
		return phase{}, fmt.Errorf("%s: %w", j.verb, err)
	}
	progress("  %s of %d: %s", j.verb, len(j.releases), duration(result.took))
	return result, nil
}

// rounds are one subject's repetitions of the same phases.
type rounds []phases

// medians takes the median of each figure on its own.
func (r rounds) medians() (middle phases) {
	if len(r) == 0 {
		return nil
	}
	for i, first := range r[0] {
		var same phases
		for _, round := range r {
			same = append(same, round[i])
		}
		timeOf := func(figure func(phase) time.Duration) time.Duration { return figure(medianBy(same, figure)) }
		middle = append(middle, phase{
			verb: first.verb, operations: first.operations,
			took: timeOf(func(p phase) time.Duration { return p.took }),
			cpu:  timeOf(func(p phase) time.Duration { return p.cpu }),
			servers: serverCPU{
				apiServer:         timeOf(func(p phase) time.Duration { return p.servers.apiServer }),
				etcd:              timeOf(func(p phase) time.Duration { return p.servers.etcd }),
				controllerManager: timeOf(func(p phase) time.Duration { return p.servers.controllerManager }),
			},
			requests: medianBy(same, phase.requestsEach).requests,
			peak:     medianBy(same, func(p phase) meter.MiB { return p.peak }).peak,
		})
	}
	return middle
}

// ratio is the median of the ratios of a time to the other's in the same round, or in its only one.
func (r rounds) ratio(timeOf func(phases) time.Duration, other rounds) (middle float64, text string) {
	var ratios []float64
	for i, own := range r {
		ratios = append(ratios, timeOf(own).Seconds()/timeOf(other[i%len(other)]).Seconds())
	}
	middle = median(ratios)
	text = fmt.Sprintf("%.2fx", middle)
	if len(ratios) > 1 {
		text += fmt.Sprintf(" (from %.2fx to %.2fx)", slices.Min(ratios), slices.Max(ratios))
	}
	return middle, text
}

// medianBy returns the higher of the two middle items if their number is even.
func medianBy[T any, K cmp.Ordered](items []T, key func(T) K) T {
	return slices.SortedFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(key(a), key(b)) })[len(items)/2]
}

func median[T cmp.Ordered](values []T) T { return medianBy(values, func(value T) T { return value }) }
