package bundle

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
)

func grouped(spec string) Input {
	in := input(spec)
	stranger, strangers := cluster("stranger", "env=dev"), group("foreign", "", "selector: {}")
	stranger.Namespace, strangers.Namespace = "other", "other"
	in.Clusters = append(in.Clusters, cluster("c-x1", displayNameLabel+"=lab"), stranger)
	in.Groups = []fleetv1.ClusterGroup{
		group("default", "", "selector: {matchLabels: {env: dev}}"),
		group("prod", "tier=gold", "selector: {matchLabels: {env: prod}}"),
		group("europe", "law=eu", "selector: {matchLabels: {region: eu}}"),
		group("nobody", "tier=gold", ""),
		group("broken", "", "selector: {matchExpressions: [{key: a}]}"),
		strangers,
	}
	return in
}

func TestTargets(t *testing.T) {
	const skipProd = "targetCustomizations: [{clusterName: prod-eu}, {clusterGroup: prod, doNotDeploy: true}]"
	for _, test := range []struct{ name, targets, config, want string }{
		{"the default group", "[]", "", "dev"},
		{"an empty selector takes the whole namespace", "[{clusterSelector: {}}]", "", "c-x1 dev prod-eu prod-us"},
		{"an empty group selector takes the ungrouped too", "[{clusterGroupSelector: {}}]", "", "c-x1 dev prod-eu prod-us"},
		{"no criteria", "[{name: all}]", "", ""},
		{"any entry, by name or display name", "[{clusterName: dev}, {clusterName: lab}]", "", "c-x1 dev"},
		{"all criteria", "[{clusterGroup: prod, clusterSelector: {matchLabels: {region: us}}}]", "", "prod-us"},
		{"a group's labels", "[{clusterGroupSelector: {matchLabels: {tier: gold}}}]", "", "prod-eu prod-us"},
		{"one group must meet both criteria", "[{clusterGroup: prod, clusterGroupSelector: {matchLabels: {law: eu}}}]", "", ""},
		{"a group with no selector, or from elsewhere", "[{clusterGroup: nobody}, {clusterGroup: foreign}]", "", ""},
		{"overrideTargets", "[{clusterName: dev}]", "overrideTargets: [{clusterGroup: europe}]", "prod-eu"},
		{"empty overrideTargets", "[{clusterName: dev}]", "{overrideTargets: [], targets: [{clusterName: lab}]}", "c-x1"},
		{"a customization adds no cluster", "[{clusterName: dev}]", "targetCustomizations: [{clusterGroup: prod}]", "dev"},
		{"only the first match can exclude", "[{clusterGroup: prod}]", skipProd, "prod-eu"},
		{"with AllMatches any can", "[{clusterGroup: prod}]", skipProd + "\ntargetCustomizationMode: AllMatches", ""},
		{
			"targets come before customizations", "[{clusterGroup: prod}]", skipProd + "\ntargets: [{clusterName: prod-us}]",
			"prod-eu prod-us",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			in := grouped("targets: " + test.targets)
			in.Groups = slices.DeleteFunc(in.Groups, func(group fleetv1.ClusterGroup) bool { return group.Name == "broken" })
			set, _ := translate(t, test.config, nil, in)
			equal(t, strings.Join(listedIn(set.Spec.Clusters), " "), test.want)
			if set.Spec.Clusters == nil {
				t.Error("the API server refuses a set whose clusters are null")
			}
		})
	}
}

func TestABadSelectorIsNotTakenForAnEmptyOne(t *testing.T) {
	bundle := readOne(t, "", nil)
	for targets, want := range map[string]string{
		"[{clusterGroup: broken}]":                            "the selector of ClusterGroup broken is not valid",
		"[{clusterGroupSelector: {}}]":                        "the selector of ClusterGroup broken is not valid",
		"[{clusterSelector: {matchExpressions: [{key: a}]}}]": "a selector of targets[0] is not valid",
	} {
		_, _, err := Translate(bundle, grouped("targets: "+targets))
		failsWith(t, err, want)
	}
	set, _ := translate(t, "", nil, grouped("targets: [{clusterGroup: europe}]"))
	equal(t, listedIn(set.Spec.Clusters), []string{"prod-eu"})
}

// many has clusters c0000 and on, in the regions r0 to r3.
func many(count int) Input {
	in := Input{Repo: gitRepo(""), Commit: commit}
	for i := range count {
		in.Clusters = append(in.Clusters, cluster(fmt.Sprintf("c%04d", i), fmt.Sprintf("region=r%d", i%4)))
	}
	return in
}

func TestRollout(t *testing.T) {
	const canary = "{name: canary, clusterName: c0003, maxUnavailable: 0}"
	for _, test := range []struct {
		name     string
		clusters int
		strategy string
		// waves has "NAME CLUSTERS BUDGET" for each.
		waves         []string
		want, warning string
	}{
		{
			name: "the defaults never hold a change back", clusters: 300, strategy: "{autoPartitionSize: 10}",
			want: "{maxUnavailable: null, onUnreachable: null}",
		},
		{
			name: "a percentage rounds down", clusters: 10, strategy: "{maxUnavailable: 25%}", waves: []string{"all 10 2"},
			want: "{maxUnavailable: 2, onUnreachable: Wait}",
		},
		{
			name: "but not to 0", clusters: 10, strategy: "{maxUnavailable: 0%}", waves: []string{"all 10 1"},
			want: "maxUnavailable: 1",
		},
		{
			name: "as a number can be", clusters: 10, strategy: "{maxUnavailable: 0}", waves: []string{"all 10 0"},
			want: "maxUnavailable: 0",
		},
		{name: "below the threshold", clusters: 199, strategy: "{maxUnavailable: 10%}", waves: []string{"all 199 19"}},
		{name: "at the threshold", clusters: 200, strategy: "{maxUnavailable: 10%, maxUnavailablePartitions: 50%}",
			waves: []string{"partition-1 50 5", "partition-2 50 5", "partition-3 50 5", "partition-4 50 5"},
			want:  "{maxUnavailable: 20, maxFailingWaves: 2}"},
		{name: "own size and threshold", clusters: 5, strategy: "{maxUnavailable: 2, autoPartitionSize: 4, " +
			"autoPartitionThreshold: 2}",
			waves: []string{"partition-1 4 2", "partition-2 1 1"}},
		{name: "size 0", clusters: 200, strategy: "{maxUnavailable: 3, autoPartitionSize: 0}", waves: []string{"all 200 3"}},
		{name: "partitions fall back to all at once", clusters: 8, strategy: "{partitions: [" + canary + ", {name: none, " +
			"clusterName: x}, {name: canary, clusterSelector: {}}]}",
			waves: []string{"canary 1 0", "canary-3 8 8"}, want: "maxUnavailable: null"},
		{name: "clusters in no partition are left out", clusters: 8,
			strategy: "{maxUnavailable: 2, partitions: [" + canary + "]}",
			waves:    []string{"canary 1 0"},
			warning:  "fleet.yaml:1: rolloutStrategy.partitions leave out cluster c0000 and 6 more"},
	} {
		t.Run(test.name, func(t *testing.T) {
			set, warnings := translate(t, "rolloutStrategy: "+test.strategy, nil, many(test.clusters))
			var waves []string
			for _, wave := range set.Spec.Rollout.Waves {
				waves = append(waves, fmt.Sprintf("%s %d %s", wave.Name, len(listedIn(wave.Clusters)), wave.MaxUnavailable))
				equal(t, wave.Tolerance, wave.MaxUnavailable)
			}
			equal(t, waves, test.waves)
			hasFields(t, set.Spec.Rollout, test.want)
			warnsOnce(t, warnings, test.warning)
		})
	}
}
