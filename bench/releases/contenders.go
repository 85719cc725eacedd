package main

import (
	"context"
	"fmt"
	"slices"
)

const (
	pawlName, pawlTitle                 = "pawl", "Pawl"
	floorName, floorTitle               = "floor", "Floor"
	helmName, helmTitle                 = "helm", "helm CLI"
	helmReleasesName, helmReleasesTitle = "helmreleases", "Pawl, HelmReleases"
	fluxName, fluxTitle                 = "flux", "Flux"
	unvalidatedName, unvalidatedTitle   = "flux-unvalidated", "Flux, unvalidated"
)

// contender is a subject that -subjects can name.
type contender struct {
	name, title string
	start       func(*bench, context.Context, *plane) (subject, error)
}

var (
	byPawl = contender{pawlName, pawlTitle, func(b *bench, ctx context.Context, p *plane) (subject, error) {
		return b.startPawl(ctx, p)
	}}
	byFloor = contender{floorName, floorTitle, func(_ *bench, _ context.Context, p *plane) (subject, error) {
		return newFloor(p)
	}}
	byHelm = contender{helmName, helmTitle, func(_ *bench, _ context.Context, p *plane) (subject, error) {
		return newHelm(p), nil
	}}
	byHelmReleases = contender{helmReleasesName, helmReleasesTitle, (*bench).startCompatible}
	byFlux         = contender{fluxName, fluxTitle, func(b *bench, ctx context.Context, p *plane) (subject, error) {
		return b.startFlux(ctx, p, fluxName, asHelmReleases)
	}}
	byUnvalidated = contender{unvalidatedName, unvalidatedTitle, func(b *bench, ctx context.Context, p *plane) (subject, error) {
		return b.startFlux(ctx, p, unvalidatedName, asUnvalidated)
	}}

	// contenders need no HelmChart made for them, so any scenario can use them.
	contenders = []contender{byPawl, byFloor, byHelm}
	// allContenders are in an order in which each runs close to those that it is held against.
	allContenders = []contender{byFloor, byPawl, byHelmReleases, byUnvalidated, byFlux, byHelm}
)

// withSubject calls use for a contender on a control plane of its own, unless -subjects leaves it out.
func (b *bench) withSubject(ctx context.Context, c contender, use func(*plane, subject) error) error {
	if !slices.Contains(b.subjects, c.name) {
		return nil
	}
	progress("%s:", c.title)
	return b.withPlane(ctx, func(p *plane) error {
		s, err := c.start(b, ctx, p)
		if err == nil {
			err = use(p, s)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.title, err)
		}
		return nil
	})
}
