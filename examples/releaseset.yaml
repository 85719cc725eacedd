# One release in each Cluster, staging first. See docs/reference/rollouts.md.
apiVersion: pawl.dev/v1alpha1
kind: Cluster
metadata: {name: here, namespace: pawl-system, labels: {env: staging}}
spec:
  values: {site: here}
---
# kubectl -n pawl-system create secret generic paris --from-file=value=KUBECONFIG
apiVersion: pawl.dev/v1alpha1
kind: Cluster
metadata: {name: paris, namespace: pawl-system, labels: {env: prod}}
spec:
  kubeConfig: {secretRef: {name: paris}}
  values: {site: paris}
---
apiVersion: pawl.dev/v1alpha1
kind: ReleaseSet
metadata: {name: storefront, namespace: pawl-system}
spec:
  clusters:
    - selector: {}
  template:
    spec:
      chart: {repo: https://charts.example.com, name: web, version: 1.2.x}
      targetNamespace: storefront
      createNamespace: true
      values: {greeting: "Hello from ${ .ClusterValues.site }"}
  templating: {enabled: true}
  overrides:
    - clusters: [{selector: {matchLabels: {env: prod}}}]
      values: {replicas: 3}
  rollout:
    maxUnavailable: 25%
    waves:
      - {name: staging, clusters: [{selector: {matchLabels: {env: staging}}}]}
