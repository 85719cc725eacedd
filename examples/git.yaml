# Follows a branch. The folder may hold a chart, a Kustomization or plain YAML. See docs/reference/git.md.
apiVersion: pawl.dev/v1alpha1
kind: Release
metadata: {name: from-git, namespace: pawl-system}
spec:
  chart:
    git:
      url: https://git.example.com/deploy.git
      ref: {branch: main}
      path: apps/web
    interval: 1m
  targetNamespace: from-git
  createNamespace: true
  drift: {mode: Correct}
