package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/report"
)

// How the controller of k3s and RKE2 names and marks what it makes for a chart.
const (
	deleteJobPrefix = "helm-delete-"
	chartLabel      = "helmcharts.helm.cattle.io/chart"
	ownerAnnotation = "objectset.rio.cattle.io/owner-gvk"
)

var helmChartKind = schema.GroupKind{Group: helmv1.GroupVersion.Group, Kind: "HelmChart"}

// leftovers may have outlived their HelmCharts, by which they are keyed.
type leftovers struct {
	deleteJobs map[manifest.Key]*batchv1.Job
	bindings   map[manifest.Key]string
}

func helmChartKey(namespace, name string) manifest.Key {
	return manifest.Key{Kind: helmChartKind.Kind, Namespace: namespace, Name: name}
}

func (e *examination) readLeftovers(ctx context.Context) {
	e.leftovers = leftovers{map[manifest.Key]*batchv1.Job{}, map[manifest.Key]string{}}
	miss := func(what string, err error) {
		// A cluster without the kind is unlikely to have had it.
		if e.served.has(helmChartKind) || !apierrors.IsForbidden(err) {
			e.miss(what, err)
		}
	}
	labelled := client.HasLabels{chartLabel}
	jobs, err := report.List[*batchv1.Job](ctx, e.cluster, &batchv1.JobList{}, client.InNamespace(e.Namespace), labelled)
	miss("Jobs"+report.Scope(e.Namespace), err)
	for _, job := range jobs {
		if chart := job.Labels[chartLabel]; job.Name == deleteJobPrefix+chart && job.DeletionTimestamp == nil {
			e.deleteJobs[helmChartKey(job.Namespace, chart)] = job
		}
	}
	bindings, err := report.List[*rbacv1.ClusterRoleBinding](ctx, e.cluster, &rbacv1.ClusterRoleBindingList{})
	miss("ClusterRoleBindings", err)
	for _, binding := range bindings {
		if chart, made := chartOfBinding(binding); made && e.covers(chart.Namespace) {
			e.bindings[chart] = binding.Name
		}
	}
}

func chartOfBinding(binding *rbacv1.ClusterRoleBinding) (chart manifest.Key, made bool) {
	forChart := strings.HasSuffix(binding.Annotations[ownerAnnotation], "Kind="+helmChartKind.Kind)
	if !forChart || binding.RoleRef.Name != "cluster-admin" || len(binding.Subjects) != 1 {
		return chart, false
	}
	account := binding.Subjects[0]
	name, made := strings.CutPrefix(account.Name, "helm-")
	return helmChartKey(account.Namespace, name), made && binding.Name == "helm-"+account.Namespace+"-"+name
}

func (e *examination) checkLeftovers() {
	charts := map[manifest.Key]client.Object{}
	for _, declaration := range e.Declarations {
		charts[declaration.Key()] = declaration.Object
	}
	for key, job := range e.deleteJobs {
		chart := charts[key]
		deleting := chart != nil && chart.GetDeletionTimestamp() != nil
		current := deleting && !job.CreationTimestamp.Before(chart.GetDeletionTimestamp())
		if current || !e.Knows(key.Kind, key.Namespace) {
			continue
		}
		e.add(LeftoverDeleteJob, manifest.Key{Kind: manifest.Job.Kind, Namespace: job.Namespace, Name: job.Name},
			fmt.Sprintf("It is left from an earlier deletion of %s. The next deletion of that name takes it for its own, "+
				"skips the uninstall and leaves the release running.", key),
			"Delete the Job. That does not touch any release.", e.kubectl(job.Namespace, "delete", "job", job.Name))
	}
	for key, name := range e.bindings {
		if e.Knows(key.Kind, key.Namespace) && charts[key] == nil {
			e.add(LeftoverBinding, manifest.Key{Kind: "ClusterRoleBinding", Name: name},
				fmt.Sprintf("%s is gone, and this still makes its service account helm-%s a cluster-admin. "+
					"Whoever may create an account of that name there gets the whole cluster.", key, key.Name),
				"Delete the binding.", e.Spell("kubectl", "delete", "clusterrolebinding", name))
		}
	}
}

// checkK3sName is for a release that was uninstalled with its history kept.
func (r *releaseCheck) checkK3sName() {
	declared := r.Declaration
	if declared != nil && declared.Kind == helmChartKind.Kind && !declared.ServedByPawl() && !declared.Deleting() {
		r.add(NameInUse, declared.Key(),
			fmt.Sprintf(`Release %s was uninstalled with its history kept, `+
				`so the chart's Job tries a plain install and gets "cannot re-use a name".`, r.Release),
			"Bring the last revision back, which the Job can then upgrade.", r.rollBackTo(r.head))
	}
}

// deletedByJob reports whether a delete Job was meant to uninstall a release.
func (l leftovers) deletedByJob(release manifest.Release) bool {
	for chart, job := range l.deleteJobs {
		target := chart.Namespace
		for _, container := range job.Spec.Template.Spec.Containers {
			if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "TARGET_NAMESPACE" }); i >= 0 {
				target = cmp.Or(container.Env[i].Value, target)
			}
		}
		if release == (manifest.Release{Namespace: target, Name: chart.Name}) {
			return true
		}
	}
	return false
}
