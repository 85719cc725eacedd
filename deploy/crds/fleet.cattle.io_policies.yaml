---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: policies.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Policy
    listKind: PolicyList
    plural: policies
    singular: policy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Policy limits the GitRepos and HelmOps of its namespace. It adds
          up with others, and with GitRepoRestrictions.
        properties:
          allowNamespaceCreation:
            description: AllowNamespaceCreation lets bundles create their namespaces
              although an account is required.
            type: boolean
          allowedServiceAccounts:
            description: AllowedServiceAccounts lists the accounts that a GitRepo,
              a fleet.yaml or a HelmOp may name.
            items:
              type: string
            nullable: true
            type: array
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          gitRepo:
            description: GitRepo holds defaults and further limits for GitRepos.
            properties:
              allowedClientSecretNames:
                description: AllowedClientSecretNames lists what spec.clientSecretName
                  may name.
                items:
                  type: string
                nullable: true
                type: array
              allowedRepoPatterns:
                description: |-
                  AllowedRepoPatterns are regular expressions for spec.repo.
                  A Policy's must match all of it, and a GitRepoRestriction's any part.
                items:
                  type: string
                nullable: true
                type: array
              defaultClientSecretName:
                description: DefaultClientSecretName is written to each GitRepo that
                  has no spec.clientSecretName.
                nullable: true
                type: string
              defaultServiceAccount:
                description: DefaultServiceAccount is written to each GitRepo that
                  has no spec.serviceAccount.
                nullable: true
                type: string
            type: object
          helmOp:
            description: HelmOp holds defaults and further limits for HelmOps.
            properties:
              allowedChartPatterns:
                description: AllowedChartPatterns are the same for helm.chart.
                items:
                  type: string
                nullable: true
                type: array
              allowedHelmRepoPatterns:
                description: |-
                  AllowedHelmRepoPatterns are regular expressions, one of which must match all of each helm.repo that is set.
                  An address in helm.chart must match one too, whole or by its folder.
                items:
                  type: string
                nullable: true
                type: array
              allowedHelmSecretNames:
                description: AllowedHelmSecretNames lists what spec.helmSecretName
                  may name.
                items:
                  type: string
                nullable: true
                type: array
              defaultHelmSecretName:
                description: DefaultHelmSecretName serves each HelmOp that has no
                  spec.helmSecretName.
                nullable: true
                type: string
              defaultServiceAccount:
                description: DefaultServiceAccount serves each HelmOp that has no
                  spec.serviceAccount.
                nullable: true
                type: string
            type: object
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          requireServiceAccount:
            description: RequireServiceAccount refuses a GitRepo or HelmOp that has
              no spec.serviceAccount and gets no default.
            type: boolean
        type: object
    served: true
    storage: true
