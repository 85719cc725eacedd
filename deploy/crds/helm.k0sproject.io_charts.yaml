---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: charts.helm.k0sproject.io
spec:
  group: helm.k0sproject.io
  names:
    kind: Chart
    listKind: ChartList
    plural: charts
    singular: chart
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Chart declares a Helm release. Only those in kube-system are
          served.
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
            description: ChartSpec says what to install, and where.
            properties:
              chartName:
                description: |-
                  ChartName is REPOSITORY/CHART, an oci:// or https:// address, or a path on
                  Pawl's disk that begins with / or a dot.
                type: string
              forceUpgrade:
                description: ForceUpgrade makes an upgrade remove the fields that
                  were added by hand. It defaults to true.
                nullable: true
                type: boolean
              namespace:
                description: |-
                  Namespace holds the release and is created if missing. It defaults to
                  "default". A change after the first install moves nothing.
                type: string
              order:
                description: Order lets Charts with a lower number start first. None
                  waits for another to finish.
                type: integer
              releaseName:
                description: ReleaseName defaults to the Chart's name. A change after
                  the first install moves nothing.
                type: string
              repository:
                description: Repository, even if empty, is used in place of the repositories
                  in the k0s configuration.
                properties:
                  caFile:
                    description: CAFile is the path, on Pawl's disk, of the authorities
                      to trust.
                    type: string
                  certFile:
                    description: CertFile is the path, on Pawl's disk, of a client
                      certificate.
                    type: string
                  configFrom:
                    description: ConfigFrom overrides the other fields, one by one.
                    properties:
                      secretRef:
                        description: SecretRef names a Secret with any of the keys
                          url, username, password, ca.crt, tls.crt, tls.key and insecure.
                        properties:
                          name:
                            type: string
                          namespace:
                            description: Namespace defaults to the Chart's.
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  insecure:
                    description: Insecure accepts any server certificate.
                    nullable: true
                    type: boolean
                  keyFile:
                    description: KeyFile is the path, on Pawl's disk, of that certificate's
                      key.
                    type: string
                  password:
                    description: Password is readable by all who may read the Chart;
                      configFrom avoids that.
                    type: string
                  url:
                    description: URL is the folder of an index.yaml, or oci://HOST.
                    type: string
                  username:
                    description: Username goes with Password, to this host only.
                    type: string
                type: object
              timeout:
                description: Timeout bounds each wait, as in 90s. Anything but a positive
                  duration means 10m.
                type: string
              values:
                description: Values is the text of a values file.
                type: string
              version:
                description: Version is exact, a range, or empty for the newest. A
                  local chart ignores it.
                type: string
            type: object
          status:
            description: ChartStatus reports on the release. The CRD of k0s drops
              observedGeneration and conditions.
            properties:
              appVersion:
                description: AppVersion is that of the same chart.
                type: string
              conditions:
                description: Conditions are Ready, Reconciling, Stalled, Drifted and
                  Healthy.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              error:
                description: Error is the last failure. It is cleared when the release
                  is Ready.
                type: string
              namespace:
                description: Namespace is set along with ReleaseName.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this report
                  is about.
                format: int64
                type: integer
              releaseName:
                description: ReleaseName is set once the release has been Ready.
                type: string
              revision:
                description: Revision is the newest Helm revision that has ended.
                format: int64
                type: integer
              status:
                description: |-
                  Status is the whole report in one line: "STATE (REASON) at generation N: MESSAGE".
                  A second line, "Unhealthy: MESSAGE", follows while the release's objects do not work.
                type: string
              updated:
                description: Updated is when the rest of this status last changed.
                type: string
              valuesHash:
                description: ValuesHash is the SHA-256 of the declared release name
                  followed by the values that were last tried.
                type: string
              version:
                description: Version is that of the chart when the release was last
                  Ready.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
