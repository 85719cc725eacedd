package bundle

import (
	"maps"
	"slices"
	"testing"
)

func TestOptions(t *testing.T) {
	for _, test := range []struct{ name, repo, config, want string }{
		{"defaults", "", "", `{releaseName: shop-web, targetNamespace: default, createNamespace: true, forceNamespace: null,
			maxHistory: 2, crds: Create, timeout: 15m0s, waitAfterHooks: true, waitWithoutLimit: true, drift: null,
			onFailure: null, onImmutable: null, deletionPolicy: null, takeOwnership: null, account: null,
			patches: [{target: {kind: CustomResourceDefinition}, optional: true,
			patch: "metadata:\n  annotations:\n    helm.sh/resource-policy: keep\n"}]}`},
		{"a bundle's name is normalised for its release", "", "name: v1.2", "releaseName: " + Normalise("v1.2")},
		{
			"defaultNamespace", "", "{defaultNamespace: a, createNamespace: false}",
			"{targetNamespace: a, forceNamespace: null, createNamespace: null}",
		},
		{"namespace", "", "{defaultNamespace: a, namespace: b}", "{targetNamespace: b, forceNamespace: true}"},
		{
			"targetNamespace beats all", "targetNamespace: c", "{namespace: a, targets: [{clusterName: dev, namespace: b}]}",
			"{targetNamespace: c, forceNamespace: true}",
		},
		{"namespace metadata from every entry", "",
			"{namespaceLabels: {a: b, pod-security.kubernetes.io/enforce: privileged}, targets: [{clusterName: other, " +
				"namespaceAnnotations: {c: d}}]}",
			"namespaceMetadata: {labels: {a: b}, annotations: {c: d}}"},
		{"helm", "", "helm: {releaseName: r, timeoutSeconds: 90, waitForJobs: true, atomic: true, force: true, " +
			"takeOwnership: true, maxHistory: 7, skipSchemaValidation: true}",
			`{releaseName: r, timeout: 1m30s, waitAfterHooks: null, waitWithoutLimit: null, waitForJobs: true,
			onFailure: {action: Rollback}, onImmutable: Recreate,
			takeOwnership: true, maxHistory: 7, skipSchemaValidation: true}`},
		{"atomic waits before the hooks", "", "helm: {atomic: true}", "{timeout: 15m0s, waitAfterHooks: null}"},
		{"waitForJobs needs a timeout", "", "helm: {waitForJobs: true}", "waitForJobs: null"},
		{"deleteCRDResources", "", "deleteCRDResources: true", "{patches: null, deleteCRDsInUse: true}"},
		{"the GitRepo turns settings on", "{keepResources: true, correctDrift: {enabled: true, " +
			"force: true}}", "keepResources: false",
			"{deletionPolicy: Orphan, drift: {mode: Correct}, onImmutable: Recreate}"},
		{
			"but not off", "correctDrift: {enabled: false}", "{keepResources: true, correctDrift: {enabled: true}}",
			"{deletionPolicy: Orphan, drift: {mode: Correct}}",
		},
		{"dependsOn", "", "dependsOn: [{name: a}, {selector: {matchLabels: {b: c}}}, {name: d, selector: {}}]",
			"dependsOn: [{name: a}, {selector: {matchLabels: {b: c}}}, " +
				"{selector: {matchLabels: {fleet.cattle.io/bundle-name: d}}}]"},
		{"valuesFrom", "", "{namespace: apps, helm: {valuesFrom: [{secretKeyRef: {name: s, namespace: x, key: k}, " +
			"configMapKeyRef: {name: c}}]}}",
			`valuesFrom: [{kind: ConfigMap, name: c, targetClusterNamespace: apps, overrides: true},
			{kind: Secret, name: s, key: k, targetClusterNamespace: x, overrides: true}]`},
		{"comparePatches", "", `diff: {comparePatches: [
			{apiVersion: apps/v1, kind: Deployment, namespace: a, name: b.c, jsonPointers: [/spec/replicas],
				operations: [{op: remove, path: /spec/paused}]},
			{apiVersion: v1, kind: Pod, name: ^a|b, operations: [{op: ignore}]},
			{apiVersion: batch/v1, kind: Job, operations: [{op: ignore}]}]}`,
			`drift: {ignore: [{target: {group: apps, kind: Deployment, namespace: a, name: 'b\.c'},
			paths: [/spec/replicas, /spec/paused]},
			{target: {kind: Pod, name: '.*(?:^a|b).*'}, missing: true}, {target: {group: batch, kind: Job}, missing: true}]}`},
	} {
		t.Run(test.name, func(t *testing.T) {
			set, _ := translate(t, test.config, nil, input(test.repo))
			hasFields(t, on(set, "dev"), test.want)
		})
	}
}

func TestLayouts(t *testing.T) {
	const (
		source  = "url: 'https://git.example.com/shop.git', ref: {commit: " + commit + "}, root: web"
		exclude = "hidden: true, ignoreFile: .fleetignore"
		plain   = "exclude: {" + exclude + ", paths: [fleet.yaml]}"
		yearly  = "interval: 87600h0m0s"
	)
	for _, test := range []struct {
		name, config  string
		files         files
		want, warning string
	}{
		{name: "plain YAML with overlays", config: "{yaml: {overlays: [b]}, targets: [{clusterName: dev, " +
			"yaml: {overlays: [a]}}]}",
			files: files{"overlays/a/x.yaml": object, "overlays/b/x.yaml": object, "kustomization.yml": ""},
			want: "git: {" + source + ", format: YAML, chartName: shop-web, " +
				"renderTemplates: true, overlays: [overlays/b, " +
				"overlays/a], exclude: {" + exclude +
				", paths: [fleet.yaml, fleet.yml, overlays], foldersWith: [fleet.yaml, fleet.yml, Chart.yaml]}}"},
		{name: "a chart at the top", config: "yaml: {overlays: [a]}", files: files{"Chart.yaml": chartFile},
			want: "git: {" + source + ", format: Chart, " + plain + "}", warning: "has no effect on a chart"},
		{name: "a chart below, without its values files", config: "helm: {chart: ./charts/web/, valuesFiles: [env/prod.yaml], " +
			"disableDependencyUpdate: true}",
			files: files{"charts/web/Chart.yaml": chartFile, "env/prod.yaml": ""},
			want: "git: {" + source + ", format: Chart, path: charts/web, " +
				"dependencies: {skip: true}, exclude: {" + exclude + ", paths: [env/prod.yaml, fleet.yaml, prod.yaml]}}"},
		{name: "a Kustomization", config: "targets: [{clusterName: dev, kustomize: {dir: env/dev}}]",
			files: files{"env/dev/kustomization.yaml": ""},
			want:  "git: {" + source + ", format: Kustomize, path: env/dev, chartName: shop-web, " + plain + "}"},
		{name: "an ignored chart is none", files: files{
			"Chart.yaml": chartFile, "kustomization.yaml": "", ".fleetignore": "Chart.*",
		},
			want: "git: {" + source + ", format: Kustomize, chartName: shop-web, " + plain + "}"},
		{name: "a repository", config: "helm: {repo: 'https://example.com/charts', chart: db, " +
			"version: 1.x}", files: files{"Chart.yaml": chartFile},
			want: "{repo: 'https://example.com/charts', name: db, version: 1.x, git: null, " + yearly + "}"},
		{name: "a folder beats the repository", config: "helm: {repo: 'https://example.com', chart: db}",
			files:   files{"db/Chart.yaml": chartFile},
			want:    "{repo: null, git: {" + source + ", format: Chart, path: db, " + plain + "}}",
			warning: "helm.repo has no effect"},
		{
			name: "an archive", config: "helm: {chart: 'https://example.com/db-1.tgz', version: '1'}",
			want: "{url: 'https://example.com/db-1.tgz', version: null}",
		},
		{
			name: "a registry", config: "helm: {repo: 'oci://example.com:5000/charts/db', version: 1.0.0}",
			want: "{repo: 'oci://example.com:5000/charts', name: db, version: 1.0.0}",
		},
		{
			name: "a registry in chart", config: "helm: {chart: 'oci://example.com/db'}",
			want: "{repo: 'oci://example.com', name: db}",
		},
		{
			name: "a tag", config: "helm: {repo: 'oci://example.com/db:1.0.0'}",
			want: "{url: 'oci://example.com/db:1.0.0', repo: null}",
		},
		{
			name:   "another kind for one cluster",
			config: "targets: [{clusterName: dev, helm: {chart: 'https://example.com/db.tgz'}}]",
			want:   "{url: 'https://example.com/db.tgz', git: null}",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			set, warnings := translate(t, test.config, test.files, input(""))
			hasFields(t, on(set, "dev").Chart, test.want)
			hasFields(t, on(set, "dev"), "kustomization: null")
			warnsOnce(t, warnings, test.warning)
		})
	}
}

func TestAChartsKustomizationCarriesOnlyTheFilesThatItReads(t *testing.T) {
	repository := files{
		"Chart.yaml": chartFile, "kustomization.yaml": "resources: [object.yaml]", "README.md": "",
		"env/prod/kustomization.yaml": "",
		"env/dev/kustomization.yaml": "resources: [../base, fleet-manifests.yaml]\npatches: [{path: patch.yaml}]\n" +
			"transformers: [plugin.yaml]\n" +
			"configMapGenerator: [{name: a, files: [key=data/a.txt], envs: [.hidden]}]",
		"env/dev/patch.yaml": "note: unused.yaml", "env/dev/unused.yaml": "", "env/dev/data/a.txt": "a", "env/dev/.hidden": "",
		"env/dev/plugin.yaml": "kind: A\n---\npath: plugged.yaml", "env/dev/plugged.yaml": "",
		"env/base/kustomization.yml": "resources: [x.yaml, ../dev]", "env/base/x.yaml": object,
	}
	const config = "targets: [{clusterName: dev, kustomize: {dir: env/dev}}]"
	set, _ := translate(t, config, repository, input(""))
	dev := on(set, "dev").Kustomization
	equal(t, dev.Dir, "env/dev")
	equal(t, slices.Sorted(maps.Keys(dev.Files)), []string{
		"env/base/kustomization.yml", "env/base/x.yaml",
		"env/dev/data/a.txt", "env/dev/kustomization.yaml", "env/dev/patch.yaml", "env/dev/plugged.yaml", "env/dev/plugin.yaml",
	})
	hasFields(t, on(set, "prod-eu").Kustomization,
		`{dir: null, files: {kustomization.yaml: 'resources: [object.yaml]', object.yaml: "kind: ConfigMap\n"}}`)

	repository["env/dev/data/a.txt"] = "\xff"
	failsWith(t, readOne(t, config, repository).Err,
		"web/env/dev/data/a.txt: a Kustomization over a chart can read only UTF-8 text")
}

func TestCredentialsGoOnlyWhereTheGitRepoAllows(t *testing.T) {
	for _, test := range []struct{ pattern, helm, want string }{
		{"", "{repo: 'https://good.example', chart: a}", "ca"},
		{"https://good", "{repo: 'https://good.example', chart: a}", "login"},
		{"https://good", "{chart: 'https://good.example/a.tgz'}", "login"},
		{"oci://good.example/a$", "{repo: 'oci://good.example/a'}", "login"},
		{"x|https://good", "{chart: 'https://other.example/a.tgz?https://good'}", "ca"},
		{"https://good", "{repo: 'https://other.example', chart: 'https://good.example'}", "ca"},
		{".*", "{chart: .}", "git"},
	} {
		in := input("helmRepoURLRegex: '" + test.pattern + "'")
		in.GitSecret, in.Helm = "git", ChartAccess{Secret: "login", AnonymousSecret: "ca"}
		set, _ := translate(t, "helm: "+test.helm, nil, in)
		equal(t, on(set, "dev").Chart.SecretRef.Name, test.want)
	}
	_, _, err := Translate(readOne(t, "helm: {repo: 'oci://example.com/a'}", nil), input("helmRepoURLRegex: '('"))
	failsWith(t, err, "helmRepoURLRegex is not valid")
}

func TestDependenciesGetCredentialsOnlyWithAPattern(t *testing.T) {
	for pattern, want := range map[string][2]string{"": {".", "ca"}, "https://good": {"https://good", "login"}} {
		in := input("helmRepoURLRegex: '" + pattern + "'")
		in.Helm = ChartAccess{Secret: "login", AnonymousSecret: "ca"}
		set, _ := translate(t, "helm: {chart: .}", files{"Chart.yaml": chartFile}, in)
		access := on(set, "dev").Chart.Git.Dependencies
		equal(t, [2]string{access.URLPattern, access.SecretRef.Name}, want)
	}
}

func TestServiceAccounts(t *testing.T) {
	in := input("serviceAccount: deployer")
	in.Local, in.Clusters[1].Spec.AgentNamespace = "dev", "agents"
	set, warnings := translate(t, "{serviceAccount: replaced, targets: [{clusterName: prod-us, serviceAccount: own}]}", nil, in)
	hasFields(t, on(set, "dev"), "{targetServiceAccount: {namespace: cattle-fleet-system, name: deployer}, account: null}")
	hasFields(t, on(set, "prod-eu"), "{targetServiceAccount: null, account: {namespace: agents, name: deployer}}")
	hasFields(t, on(set, "prod-us"), "{targetServiceAccount: null, account: {namespace: cattle-fleet-system, name: own}}")
	warnsOnce(t, warnings, "")

	in.Repo.Spec.ServiceAccount = ""
	set, _ = translate(t, "{}", nil, in)
	hasFields(t, on(set, "dev"), "{targetServiceAccount: {namespace: cattle-fleet-system, name: fleet-default, optional: true}}")
}

func TestPolicy(t *testing.T) {
	in := input("serviceAccount: deployer")
	in.Policy = Policy{ServiceAccounts: []string{"deployer"}, NoNamespaceCreation: true}
	set, _ := translate(t, "serviceAccount: replaced", nil, in)
	hasFields(t, on(set, "dev"), "createNamespace: null")
	_, _, err := Translate(readOne(t, "targetCustomizations:\n- clusterName: absent\n  serviceAccount: admin", nil), in)
	failsWith(t, err, `web/fleet.yaml:3: no Policy allows the service account "admin"`)
}

func TestVersionsAreKeptUntilTheNextScan(t *testing.T) {
	const config = "helm: {repo: 'https://charts.example.com', chart: web}\n" +
		"targetCustomizations: [{clusterName: dev, helm: {version: 2.x}}, {clusterName: prod-us, helm: {version: 1.0.0}}]"
	in := input("")
	kept := func() []string {
		in.Existing, _ = translate(t, config, nil, in)
		return []string{
			on(in.Existing, "dev").Chart.KeepVersions, on(in.Existing, "prod-eu").Chart.KeepVersions,
			on(in.Existing, "prod-us").Chart.KeepVersions,
		}
	}
	equal(t, kept(), []string{"2.x", "*", ""})
	equal(t, kept(), []string{"2.x", "*", ""})
	in.Repo.Spec.ForceSyncGeneration++
	equal(t, kept(), []string{"", "", ""})
	equal(t, kept(), []string{"", "", ""})
}
