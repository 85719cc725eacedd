# A chart from a registry, with a value from a Secret. A failed upgrade is rolled back. See docs/reference/release.md.
apiVersion: v1
kind: Secret
metadata:
  name: web-database
  namespace: pawl-system
stringData:
  password: change-me
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata:
  name: web
  namespace: pawl-system
spec:
  chart:
    repo: oci://registry.example.com/charts
    name: web
    version: 1.2.x
  targetNamespace: apps
  createNamespace: true
  valuesFrom:
    - {kind: Secret, name: web-database, key: password, targetPath: database.password}
  values:
    replicas: 2
  onFailure: {action: Rollback}
