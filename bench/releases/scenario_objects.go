package main

import (
	"context"
	"fmt"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/bench/internal/rig"
)

const (
	fewObjects  = 300
	manyObjects = scaleFactor * fewObjects
	// linearGrowth allows a fifth for noise, and for the API server's own share.
	linearGrowth = 1.2 * scaleFactor
)

// crowdChart has as many Secrets as ConfigMaps. An upgrade changes each Secret, and renames each ConfigMap.
var crowdChart = fstest.MapFS{
	"crowd/Chart.yaml": {Data: []byte("{apiVersion: v2, name: crowd, version: 1.0.0}")},
	"crowd/templates/objects.yaml": {Data: []byte(`{{ range until (div .Values.objects 2 | int) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: crowd-{{ $.Values.setting }}-{{ . }}, labels: {setting: {{ $.Values.setting }} }}
data: {number: "{{ . }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: crowd-{{ . }}, labels: {setting: {{ $.Values.setting }} }}
stringData: {password: {{ print $.Values.setting . | sha1sum | quote }} }
{{ end }}`)},
}

// objects takes one release through its life at two sizes, each on a control plane of its own.
func (b *bench) objects(ctx context.Context) error {
	archive, err := rig.Archive(crowdChart)
	if err != nil {
		return err
	}
	var results []result
	var verdicts []verdict
	for _, c := range contenders {
		if c.name == floorName {
			continue
		}
		var sizes []phases
		for _, count := range []int{fewObjects, manyObjects} {
			err := b.withSubject(ctx, c, func(p *plane, s subject) error {
				all, err := b.measureCrowd(ctx, p, s, archive, count)
				sizes, results = append(sizes, all), append(results, result{fmt.Sprintf("%s, %d objects", c.title, count), all})
				return err
			})
			if err != nil {
				return err
			}
		}
		if c.name == pawlName && sizes != nil {
			verdicts = growthVerdicts(sizes[0], sizes[1])
		}
	}
	fmt.Printf("## One release of %d and of %d objects\n\n"+
		"The upgrade changes half of them, and renames the others.\n\n", fewObjects, manyObjects)
	b.printPhases(results...)
	printVerdicts(verdicts...)
	return nil
}

func growthVerdicts(few, many phases) (verdicts []verdict) {
	for i := range few {
		of := fmt.Sprintf(" of the %s, to that of %d objects", few[i].verb, fewObjects)
		verdicts = append(verdicts,
			ratioAtMost("Time"+of, many[i].took, few[i].took, linearGrowth),
			ratioAtMost("CPU"+of, many[i].cpu, few[i].cpu, linearGrowth))
	}
	return append(verdicts, memoryAtMost("Peak memory of the larger", many.peak(), scaleFactor*few.peak()))
}

func (b *bench) measureCrowd(ctx context.Context, p *plane, s subject, archive []byte, count int) (all phases, _ error) {
	repo, err := serve(archive, func(revision int) string {
		return fmt.Sprintf(`{"objects":%d,"setting":%q}`, count, setting(revision))
	})
	if err != nil {
		return nil, err
	}
	defer repo.Close()
	first := newJob(repo, "crowd", 1, 1)
	if err := p.createNamespaces(ctx, first); err != nil {
		return nil, err
	}
	for _, j := range first.lifeCycle() {
		measured, err := b.measure(ctx, p, s, j)
		if err == nil {
			err = p.verifyCrowd(ctx, j, count)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, measured)
	}
	return all, nil
}

func (p *plane) verifyCrowd(ctx context.Context, j job, count int) error {
	found, err := p.records(ctx)
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, list := range []client.ObjectList{&corev1.ConfigMapList{}, &corev1.SecretList{}} {
		if err := p.API.List(ctx, list, client.HasLabels{"setting"}); err != nil {
			return err
		}
		_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only for what is no list.
			counts[item.(client.Object).GetLabels()["setting"]]++
			return nil
		})
	}
	for value, objects := range counts {
		found.add(j.releases[0].name, "objects with "+value, fmt.Sprint(objects))
	}
	wanted := wantedRecords(j)
	if j.verb != uninstall {
		wanted["objects with "+setting(j.revision)] = fmt.Sprint(count)
	}
	return found.compare(j, wanted)
}
