# The shop is installed once its database is Ready, and uninstalled before it. See docs/reference/clusters.md.
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: shop-database, namespace: pawl-system}
spec:
  chart: {repo: https://charts.example.com, name: database, version: 1.2.x}
  targetNamespace: shop
  createNamespace: true
---
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: shop, namespace: pawl-system}
spec:
  chart: {repo: https://charts.example.com, name: web, version: 1.2.x}
  targetNamespace: shop
  dependsOn:
    - name: shop-database
