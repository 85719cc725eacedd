apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: file}
spec:
  chart: {repo: "http://sources.invalid", name: app, version: 1.0.0}
  values: {value: one}
