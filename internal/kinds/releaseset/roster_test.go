package releaseset

import (
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"pawl.dev/pawl/api/v1alpha1"
)

func drawPolicy(t *rapid.T) v1alpha1.Rollout {
	limit := rapid.SampledFrom([]*intstr.IntOrString{
		nil, new(intstr.FromInt(0)), new(intstr.FromInt(1)), new(intstr.FromInt(7)),
		new(intstr.FromString("30%")), new(intstr.FromString("80%")),
	})
	policy := v1alpha1.Rollout{Waves: []v1alpha1.Wave{{}, {Soak: &metav1.Duration{Duration: time.Hour}}}}
	policy.MaxUnavailable, policy.Tolerance = limit.Draw(t, "limit"), limit.Draw(t, "tolerance")
	policy.MaxFailingWaves = rapid.Int32Range(0, 1).Draw(t, "failing waves")
	if rapid.Bool().Draw(t, "wait for the unreachable") {
		policy.OnUnreachable = v1alpha1.UnreachableWait
	}
	for i := range policy.Waves {
		policy.Waves[i].MaxUnavailable, policy.Waves[i].Tolerance = limit.Draw(t, "its limit"), limit.Draw(t, "its tolerance")
	}
	return policy
}

func TestARosterPlansAsIfItHadLookedAtEveryMember(t *testing.T) {
	const waveSize = 20
	common, _ := membersOf("r r r R R R5 R9 P")
	rare, _ := membersOf("a s n p f u w S N F U W r! F! r? p? r# a# r* f* p* r@ a@ w@")
	rapid.Check(t, func(t *rapid.T) {
		policy, limit := drawPolicy(t), rapid.IntRange(1, 5).Draw(t, "most writes")
		kinds := rapid.SampledFrom(slices.Concat(
			rapid.SliceOfN(rapid.SampledFrom(common), 1, 6).Draw(t, "common"),
			rapid.SliceOfN(rapid.SampledFrom(rare), 0, 3).Draw(t, "rare")))
		r, all := newRoster(), map[int]member{}
		file := func(place int) {
			m := kinds.Draw(t, "member")
			m.wave = place / waveSize
			all[place] = m
			r.file(place, m)
		}
		for place := range 3 * waveSize {
			file(place)
		}
		for range 40 {
			places := slices.Sorted(maps.Keys(all))
			members := make([]member, len(places))
			for i, place := range places {
				members[i] = all[place]
			}
			whole := decide(policy, members)
			var want []int
			for i, place := range places {
				if whole.moves[i] == write && len(want) < limit {
					want = append(want, place)
				}
			}
			if now, got := r.next(policy, limit); now != whole.phase() || !slices.Equal(got, want) {
				t.Fatalf("got %+v and %v, want %+v and %v, for %+v", now, got, whole.phase(), want, members)
			}
			for _, place := range want {
				all[place] = member{wave: place / waveSize, health: ready, updated: true, soakLeft: time.Duration(place%2) * time.Hour}
				r.file(place, all[place])
			}
			if place := rapid.SampledFrom(places).Draw(t, "changes"); rapid.Bool().Draw(t, "stays") {
				file(place)
			} else {
				delete(all, place)
				r.remove(place)
			}
		}
	})
}
