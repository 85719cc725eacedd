# A Release outside the trusted namespaces acts as a service account. See docs/reference/security.md.
apiVersion: v1
kind: Namespace
metadata: {name: team-a}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer, namespace: team-a}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: team-a}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: deployer, namespace: team-a}
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: web, namespace: team-a}
spec:
  chart: {repo: https://charts.example.com, name: web, version: 1.2.x}
  serviceAccountName: deployer
