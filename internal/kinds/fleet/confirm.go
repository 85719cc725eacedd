package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kinds/releaseset"
)

const (
	// vanishedAnnotation marks the sets whose bundles all went at once, with the token that confirms their removal.
	// Without it, the bundles that a wrong path or branch brings in their place would soon pass for survivors.
	vanishedAnnotation = "pawl.dev/vanished"
	// consentAnnotation tells a set's consent to delete data that came from its GitRepo from one that a person gave the set.
	consentAnnotation = "pawl.dev/delete-data-from-repo"
)

func vanishedToken(set *v1alpha1.ReleaseSet) generator.RemovalToken {
	return generator.RemovalToken(set.Annotations[vanishedAnnotation])
}

// vanishing returns the sets to mark, which is none while any release of the GitRepo is still wanted.
// missing are the sets that no bundle accounts for.
func vanishing(sets []v1alpha1.ReleaseSet, missing []removal, wanted claims, stopped []bundle.Bundle) (doomed []*v1alpha1.ReleaseSet) {
	for i := range sets {
		set := &sets[i]
		isItsBundle := func(b bundle.Bundle) bool { return b.Name == set.Name || (origin{b.Dir, b.File}) == originOf(set) }
		if set.DeletionTimestamp.IsZero() && (wanted.overlap(set) || slices.ContainsFunc(stopped, isItsBundle)) {
			return nil
		}
	}
	for _, r := range missing {
		if r.uninstalls() {
			doomed = append(doomed, r.set)
		}
	}
	if !slices.ContainsFunc(doomed, func(set *v1alpha1.ReleaseSet) bool { return vanishedToken(set) == "" }) {
		return nil
	}
	return doomed
}

func (s *service) markVanished(ctx context.Context, sets []*v1alpha1.ReleaseSet, at pin) error {
	facts := []string{fmt.Sprint(at.Commit, "/", at.Generation)}
	for _, set := range sets {
		facts = append(facts, string(set.UID))
	}
	token := string(generator.NewRemovalToken(facts...))
	for _, set := range sets {
		if err := s.annotate(ctx, set, vanishedAnnotation, token); err != nil {
			return err
		}
	}
	return nil
}

func vanishedMessage(repo *fleetv1.GitRepo, sets []*v1alpha1.ReleaseSet) string {
	token := vanishedToken(sets[0])
	for _, set := range sets {
		token = min(token, vanishedToken(set))
	}
	return fmt.Sprintf("every bundle went at once, so nothing of %s is uninstalled; correct the paths, the branch or the commit, or confirm with: %s",
		describeBundles(sets), token.Command(Kind.Name, repo))
}

func (s *service) annotate(ctx context.Context, set *v1alpha1.ReleaseSet, key, value string) error {
	return edit(ctx, s.Live, set, func(set *v1alpha1.ReleaseSet) { metav1.SetMetaDataAnnotation(&set.ObjectMeta, key, value) })
}

// deserted are the sets that have lost all their clusters at once. Each waits for a person, and one token stands for them all.
type deserted struct {
	sets  []*v1alpha1.ReleaseSet
	token generator.RemovalToken
}

// desertedOf finds none until each set has seen its last change, since the token would not last.
func desertedOf(sets []*v1alpha1.ReleaseSet) (d deserted) {
	var tokens []string
	for _, set := range sets {
		if set.Status.ObservedGeneration != set.Generation {
			return deserted{}
		}
		if token := releaseset.AwaitedRemoval(set); token != "" {
			d.sets, tokens = append(d.sets, set), append(tokens, string(token))
		}
	}
	if len(tokens) > 0 {
		d.token = generator.NewRemovalToken(tokens...)
	}
	return d
}

func (d deserted) message(repo *fleetv1.GitRepo) string {
	if len(d.sets) == 0 {
		return ""
	}
	return fmt.Sprintf("every cluster has left %s at once, so nothing is uninstalled; correct the targets or the Clusters' labels, or confirm with: %s",
		describeBundles(d.sets), d.token.Command(Kind.Name, repo))
}

func describeBundles(sets []*v1alpha1.ReleaseSet) string {
	first := slices.MinFunc(sets, func(a, b *v1alpha1.ReleaseSet) int { return strings.Compare(a.Name, b.Name) })
	if len(sets) == 1 {
		return "bundle " + first.Name
	}
	return fmt.Sprintf("bundle %s and %d more", first.Name, len(sets)-1)
}

// passOnConsent gives a GitRepo's sets what a person has allowed on it. That must not wait for a repository or a rollout.
func (s *service) passOnConsent(ctx context.Context, repo *fleetv1.GitRepo) error {
	cached, err := setsOf(ctx, s.cache, repo)
	if err != nil {
		return err
	}
	consents := repo.Annotations[v1alpha1.DeleteDataAnnotation] == "true"
	sets := make([]*v1alpha1.ReleaseSet, len(cached))
	for i := range cached {
		if sets[i] = &cached[i]; consents == (sets[i].Annotations[consentAnnotation] != "") {
			continue
		}
		err := edit(ctx, s.Live, sets[i], func(set *v1alpha1.ReleaseSet) {
			setFlags(&set.ObjectMeta, consents, v1alpha1.DeleteDataAnnotation, consentAnnotation)
		})
		if err != nil {
			return err
		}
	}
	if d := desertedOf(sets); d.token.ConfirmedOn(repo) {
		for _, set := range d.sets {
			if err := s.annotate(ctx, set, v1alpha1.ConfirmRemovalAnnotation, string(releaseset.AwaitedRemoval(set))); err != nil {
				return err
			}
		}
	}
	return nil
}

// setFlags sets annotations to "true", or removes them.
func setFlags(object *metav1.ObjectMeta, on bool, keys ...string) {
	for _, key := range keys {
		if delete(object.Annotations, key); on {
			metav1.SetMetaDataAnnotation(object, key, "true")
		}
	}
}
