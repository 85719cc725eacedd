defaultNamespace: released
helm:
  releaseName: bundle
  values: {value: one}
