package gitchart

import (
	"context"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/chart/source"
)

// resolution stands in for the lock that a chart lacks. Each entry is NAME@VERSION, in the order of fetching.
type resolution struct{ earlier, chosen []string }

func newResolution(earlier string) *resolution { return &resolution{earlier: strings.Fields(earlier)} }

func (r *resolution) String() string { return strings.Join(r.chosen, " ") }

// take uses up the first earlier version that suits a dependency, and returns it, or "".
func (r *resolution) take(wanted dependency) string {
	for i, entry := range r.earlier {
		if name, version, _ := strings.Cut(entry, "@"); wanted.accepts(name, version) {
			r.earlier = slices.Delete(r.earlier, i, i+1)
			return version
		}
	}
	return ""
}

// fetch gets a dependency. A range gives what it gave before, for as long as the repository lists that.
func (b build) fetch(ctx context.Context, ref source.Ref, creds source.Credentials) (source.Archive, error) {
	if !ref.Floating() {
		return b.turn.Fetch(ctx, ref, creds)
	}
	kept := ref
	if version := b.versions.take(dependency{Name: ref.Name, Version: ref.Version}); version != "" {
		kept.Version = version
	}
	fetched, err := b.turn.Fetch(ctx, kept, creds)
	if source.IsUnlisted(err) && kept.Version != ref.Version {
		fetched, err = b.turn.Fetch(ctx, ref, creds)
	}
	b.versions.chosen = append(b.versions.chosen, ref.Name+"@"+fetched.Version)
	return fetched, err
}
