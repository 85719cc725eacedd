package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxHistory is how many revisions Pawl and the helm CLI keep by default.
const maxHistory = 10

// facts say, for each record of a release, its status, and for each object, the setting that it shows.
type facts map[string]string

// verify fails unless each release has exactly the revisions, objects and value
// that a job on the chart of five objects should leave.
func (p *plane) verify(ctx context.Context, j job) error {
	found, err := p.records(ctx)
	if err != nil {
		return err
	}
	lists := []client.ObjectList{
		&corev1.ConfigMapList{}, &corev1.SecretList{}, &corev1.ServiceAccountList{},
		&corev1.ServiceList{}, &appsv1.DeploymentList{},
	}
	for _, list := range lists {
		ofChart := client.MatchingLabels{"app.kubernetes.io/name": j.repo.chart.Name()}
		if err := errors.Join(p.API.List(ctx, list, ofChart), meta.EachListItem(list, found.addObject)); err != nil {
			return err
		}
	}
	wanted := wantedRecords(j)
	if j.verb != uninstall {
		value := setting(j.revision)
		maps.Copy(wanted, facts{"ConfigMap": value, "Deployment": value, "Secret": "", "ServiceAccount": "", "Service": ""})
	}
	return found.compare(j, wanted)
}

func wantedRecords(j job) facts {
	wanted := facts{}
	if j.verb == uninstall {
		return wanted
	}
	for revision := max(1, j.revision-maxHistory+1); revision < j.revision; revision++ {
		wanted[fmt.Sprint("revision ", revision)] = "superseded"
	}
	wanted[fmt.Sprint("revision ", j.revision)] = "deployed"
	return wanted
}

// findings are the facts of each release, by name.
type findings map[string]facts

func (p *plane) records(ctx context.Context) (findings, error) {
	records, found := &corev1.SecretList{}, findings{}
	err := p.API.List(ctx, records, client.MatchingLabels{"owner": "helm"})
	for _, record := range records.Items {
		found.add(record.Labels["name"], "revision "+record.Labels["version"], record.Labels["status"])
	}
	return found, err
}

func (f findings) addObject(object runtime.Object) error {
	switch object := object.(type) {
	case *corev1.ConfigMap:
		f.add(object.Name, "ConfigMap", object.Data["setting"])
	case *appsv1.Deployment:
		f.add(object.Name, "Deployment", object.Spec.Template.Annotations["setting"])
	case *corev1.Secret:
		f.add(object.Name, "Secret", "")
	case *corev1.ServiceAccount:
		f.add(object.Name, "ServiceAccount", "")
	case *corev1.Service:
		f.add(object.Name, "Service", "")
	}
	return nil
}

func (f findings) add(release, fact, value string) {
	if f[release] == nil {
		f[release] = facts{}
	}
	f[release][fact] = value
}

func (f findings) compare(j job, wanted facts) error {
	for _, r := range j.releases {
		if !maps.Equal(wanted, f[r.name]) {
			return fmt.Errorf("after the %s, release %s is wrong (-wanted +found):\n%s",
				j.verb, r.name, cmp.Diff(wanted, f[r.name]))
		}
	}
	return nil
}
