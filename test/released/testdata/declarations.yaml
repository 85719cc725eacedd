apiVersion: v1
kind: Secret
metadata: {name: credentials}
stringData: {password: first-password}
---
# This one has something in each input of the values' digest.
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata:
  name: settled
  annotations: {pawl.dev/force: once, pawl.dev/retry: used}
spec:
  chart: {repo: "http://sources.invalid/", name: db, version: 1.x}
  valuesFrom: [{kind: Secret, name: credentials, key: password, targetPath: auth.password}]
  valuesYAML: |
    removed: null
    numbers: [3, 1.0, 0.25, 1000000, 1e21, 9007199254740992]
    text: "<a> & ü"
  values: {value: one, replicas: 2, nested: {b: true, a: []}}
  set: [limits.bytes=1000000]
  patches:
    - target: {kind: ConfigMap}
      patch: "[{op: add, path: /data/patched, value: 'yes'}]"
  namespaceMetadata: {labels: {team: data}}
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: failed}
spec:
  chart: {repo: "http://sources.invalid", name: app, version: 1.0.0}
  values: {value: one}
  onFailure: {action: Rollback}
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: undone}
spec:
  chart: {repo: "http://sources.invalid", name: app, version: 1.0.0}
  values: {value: one}
  onFailure: {retries: 3}
---
# The timeouts of the next two keep their hooks from expiring as the snapshot ages.
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: upgrading}
spec:
  chart: {repo: "http://sources.invalid", name: app, version: 1.0.0}
  values: {value: one}
  timeout: 876000h
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: leaving}
spec:
  chart: {repo: "http://sources.invalid", name: app, version: 1.0.0}
  values: {value: one, hook: pre-delete, behavior: hold}
  timeout: 876000h
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: approved}
spec:
  chart: {repo: "http://sources.invalid", name: app, version: 1.0.0}
  values: {value: one}
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: git}
spec:
  chart: {git: {url: "http://sources.invalid/repo.git", ref: {branch: main}, path: app}}
  values: {value: one}
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: k3s}
spec:
  repo: http://sources.invalid
  chart: app
  version: 1.0.0
  valuesContent: "value: one"
  set: {replicas: 2}
---
apiVersion: helm.k0sproject.io/v1beta1
kind: Chart
metadata: {name: k0s, namespace: kube-system}
spec:
  repository: {url: "http://sources.invalid"}
  chartName: test/app
  version: 1.0.0
  releaseName: k0s
  namespace: released
  values: "value: one"
---
apiVersion: pawl.dev/v1alpha1
kind: Cluster
metadata: {name: here}
spec:
  values: {site: one}
---
apiVersion: pawl.dev/v1alpha1
kind: ReleaseSet
metadata: {name: set}
spec:
  clusters: [{names: [here]}]
  templating: {enabled: true}
  template:
    spec:
      chart: {repo: "http://sources.invalid", name: app, version: 1.x}
      values: {value: "${ .ClusterValues.site }"}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: local}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata: {name: fleet}
spec:
  repo: http://sources.invalid/repo.git
  branch: main
  paths: [app]
  targets: [{clusterName: local}]
