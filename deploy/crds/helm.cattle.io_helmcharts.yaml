---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: helmcharts.helm.cattle.io
spec:
  group: helm.cattle.io
  names:
    kind: HelmChart
    listKind: HelmChartList
    plural: helmcharts
    shortNames:
    - hc
    singular: helmchart
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.repo
      name: Repo
      type: string
    - jsonPath: .spec.chart
      name: Chart
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.targetNamespace
      name: TargetNamespace
      type: string
    - jsonPath: .spec.bootstrap
      name: Bootstrap
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Failed")].status
      name: Failed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: HelmChart declares a Helm release that has the same name as this
          object.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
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
          spec:
            description: Spec is the release that is wanted.
            properties:
              authPassCredentials:
                description: AuthPassCredentials also sends that login to other hosts
                  that the repository points to.
                type: boolean
              authSecret:
                description: 'AuthSecret has the login for repo: username and password,
                  or else tls.crt and tls.key.'
                properties:
                  name:
                    description: Name is the object's name.
                    type: string
                type: object
              backOffLimit:
                description: BackOffLimit is how many times a failed revision is tried
                  again. The default, and the most that counts, is 12.
                format: int32
                type: integer
              bootstrap:
                description: Bootstrap has no effect, because Pawl runs Helm in no
                  Job.
                type: boolean
              chart:
                description: |-
                  Chart is a name in repo, the URL of an archive, an oci:// reference, or stable/NAME.
                  In a URL, %{KUBERNETES_API}% stands for the API server's host and port.
                type: string
              chartContent:
                description: ChartContent is a .tgz in base64. With it, chart, repo
                  and version have no effect.
                type: string
              createNamespace:
                description: CreateNamespace makes the target namespace if it is missing.
                type: boolean
              dockerRegistrySecret:
                description: DockerRegistrySecret has the login for an OCI registry,
                  in its key .dockerconfigjson.
                properties:
                  name:
                    description: Name is the object's name.
                    type: string
                type: object
              driver:
                default: secret
                description: Driver is the kind of object that holds Helm's records.
                enum:
                - secret
                - configmap
                type: string
                x-kubernetes-validations:
                - message: driver cannot change, because Helm cannot move a release's
                    records; create another HelmChart
                  rule: self == oldSelf
              failurePolicy:
                description: |-
                  FailurePolicy says what follows a failed revision. Both reinstall, the default, and retry
                  try again in place. With abort, the chart waits for an edit or for pawl retry.
                enum:
                - reinstall
                - abort
                - retry
                type: string
              forceConflicts:
                description: ForceConflicts lets the chart win the fields that someone
                  else has changed.
                type: boolean
              helmVersion:
                description: HelmVersion must be empty or v3, and has no effect.
                type: string
              insecureSkipTLSVerify:
                description: InsecureSkipTLSVerify accepts any certificate from the
                  chart's server.
                type: boolean
              jobImage:
                description: JobImage has no effect, because Pawl runs Helm in no
                  Job.
                type: string
              plainHTTP:
                description: PlainHTTP reaches an OCI registry without TLS.
                type: boolean
              podSecurityContext:
                description: PodSecurityContext has no effect, because Pawl runs Helm
                  in no Job.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              repo:
                description: Repo is the address of the repository in which chart
                  is a name.
                type: string
              repoCA:
                description: 'RepoCA is PEM: more authorities to trust when the chart
                  is fetched.'
                type: string
              repoCAConfigMap:
                description: RepoCAConfigMap has more such authorities, under any
                  keys.
                properties:
                  name:
                    description: Name is the object's name.
                    type: string
                type: object
              securityContext:
                description: SecurityContext has no effect, because Pawl runs Helm
                  in no Job.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              serverSide:
                description: |-
                  ServerSide is "true" to treat conflicts as server-side apply does, and "false" to
                  treat them as client-side Helm does. The default, "auto", follows the last revision, and installs as "true".
                enum:
                - "true"
                - "false"
                - auto
                type: string
              set:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  x-kubernetes-int-or-string: true
                description: |-
                  Set assigns single values, above all other sources. A key is a path as in helm --set.
                  Integers, "true", "false" and "null" keep their type, and all else is a string.
                type: object
              takeOwnership:
                description: TakeOwnership lets the release claim existing objects
                  that are not marked as its own.
                type: boolean
              targetNamespace:
                description: |-
                  TargetNamespace holds the release and its records. The default is the HelmChart's namespace.
                  Once there is a release, a change stops the chart until it is undone.
                type: string
              timeout:
                description: Timeout is a duration that bounds the wait for each hook.
                  The default is 5m.
                type: string
              values:
                description: Values are merged over valuesContent.
                x-kubernetes-preserve-unknown-fields: true
              valuesContent:
                description: ValuesContent is the text of a values file.
                type: string
              valuesSecrets:
                description: ValuesSecrets are merged over values, in order.
                items:
                  description: ValuesSecret names values files in a Secret.
                  properties:
                    ignoreUpdates:
                      description: IgnoreUpdates lets the Secret be missing, and keeps
                        a change of it from causing an upgrade.
                      type: boolean
                    keys:
                      description: Keys each hold one file, and are merged in order.
                      items:
                        type: string
                      type: array
                    name:
                      description: Name is the Secret's name.
                      type: string
                  type: object
                type: array
              version:
                description: Version is a version or a range. Without it, the newest
                  stable version is chosen and then kept.
                type: string
            type: object
          status:
            description: Status is a report on it.
            properties:
              chart:
                description: Chart is the chart of that revision.
                properties:
                  appVersion:
                    type: string
                  commit:
                    description: Commit is the newest Git commit that is known to
                      give this chart.
                    type: string
                  digest:
                    description: Digest is the SHA-256 of the archive.
                    type: string
                  name:
                    type: string
                  version:
                    type: string
                type: object
              conditions:
                description: Conditions are Ready, Reconciling, Stalled, Drifted,
                  Healthy, Observed, Failed and JobCreated.
                items:
                  description: Condition is metav1.Condition without its validation,
                    which the built-in controller's conditions would fail.
                  properties:
                    lastTransitionTime:
                      description: LastTransitionTime is when status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Message is the cause, for people.
                      type: string
                    observedGeneration:
                      description: ObservedGeneration is the generation that the condition
                        is about.
                      format: int64
                      type: integer
                    reason:
                      description: Reason is the cause, for programs.
                      type: string
                    status:
                      description: Status is True, False or Unknown.
                      type: string
                    type:
                      description: Type names the condition.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              jobName:
                description: JobName is written by the built-in controller, and removed
                  once Pawl has taken over.
                type: string
              lastDeployed:
                description: LastDeployed is the last revision that succeeded. It
                  is set only while the newest has failed or is unfinished.
                properties:
                  chart:
                    description: Chart is its chart.
                    properties:
                      appVersion:
                        type: string
                      commit:
                        description: Commit is the newest Git commit that is known
                          to give this chart.
                        type: string
                      digest:
                        description: Digest is the SHA-256 of the archive.
                        type: string
                      name:
                        type: string
                      version:
                        type: string
                    type: object
                  revision:
                    description: Revision is its number, or 0 if none has succeeded.
                    format: int32
                    type: integer
                required:
                - revision
                type: object
              revision:
                description: Revision is the number of the newest Helm revision.
                format: int32
                type: integer
              step:
                description: Step is the part of an operation that is running, such
                  as pre-upgrade.
                type: string
              targetNamespace:
                description: TargetNamespace is where the release is.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
