# Pawl keeps its own chart, after `helm install pawl`. With the same version and values, adoption adds no revision.
# See docs/guides/install.md.
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: pawl, namespace: pawl-system}
spec:
  chart: {repo: oci://registry.example.com/charts, name: pawl, version: 0.1.0}
  values:
    image: registry.example.com/pawl:0.1.0
  # The old pod runs until the new one is ready, so it can undo an upgrade to an image that does not start.
  onFailure: {action: Rollback}
