---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: helmops.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: HelmOp
    listKind: HelmOpList
    plural: helmops
    singular: helmop
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.helm.repo
      name: Repo
      type: string
    - jsonPath: .spec.helm.chart
      name: Chart
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.display.readyBundleDeployments
      name: BundleDeployments-Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: HelmOp deploys one chart to Clusters in its namespace. It is
          a bundle that needs no Git repository.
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
            description: Spec says which chart goes where.
            properties:
              allowedTargetNamespaceSelector:
                description: AllowedTargetNamespaceSelector is not supported.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              contentsId:
                description: ContentsID is for Fleet's own use, and is not supported.
                nullable: true
                type: string
              correctDrift:
                description: CorrectDrift undoes changes that others make to the objects.
                properties:
                  enabled:
                    description: Enabled turns repairs on.
                    type: boolean
                  force:
                    description: Force lets an upgrade make an object anew when it
                      cannot be changed in place.
                    type: boolean
                  keepFailHistory:
                    description: KeepFailHistory has no effect, since a repair writes
                      no history.
                    type: boolean
                type: object
              createNamespace:
                description: CreateNamespace, if false, leaves it to others to create
                  the release's namespace.
                nullable: true
                type: boolean
              defaultNamespace:
                description: DefaultNamespace holds the release, and each object that
                  names no namespace. The default is default.
                nullable: true
                type: string
              deleteCRDResources:
                description: DeleteCRDResources lets an uninstall or upgrade delete
                  the CRDs among the chart's templates.
                type: boolean
              deleteNamespace:
                description: 'DeleteNamespace is not supported: Pawl never deletes
                  a namespace that a chart does not hold.'
                type: boolean
              dependsOn:
                description: DependsOn lists the bundles that must be ready on a cluster
                  before this one changes there.
                items:
                  description: 'Dependency matches the bundles that meet both of its
                    criteria: those of GitRepos, and HelmOps.'
                  properties:
                    acceptedStates:
                      description: AcceptedStates may list Ready and Modified, which
                        Pawl always accepts. Others are not supported.
                      items:
                        description: State is the state of one bundle on one cluster.
                        type: string
                      nullable: true
                      type: array
                    name:
                      description: Name is a bundle's. A HelmOp's bundle has the HelmOp's
                        name.
                      nullable: true
                      type: string
                    selector:
                      description: Selector matches a bundle's labels.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                nullable: true
                type: array
              diff:
                description: Diff says what does not count as drift.
                nullable: true
                properties:
                  comparePatches:
                    description: ComparePatches each hide something of the objects
                      that they match.
                    items:
                      description: ComparePatch hides fields, or the absence of objects.
                      properties:
                        apiVersion:
                          description: APIVersion gives their group. Any version matches.
                          nullable: true
                          type: string
                        jsonPointers:
                          description: JSONPointers are the fields to hide, such as
                            /spec/replicas.
                          items:
                            type: string
                          nullable: true
                          type: array
                        kind:
                          description: Kind is theirs.
                          nullable: true
                          type: string
                        name:
                          description: Name, if set, is theirs. For the operation
                            ignore, it is a regular expression.
                          nullable: true
                          type: string
                        namespace:
                          description: Namespace, if set, is theirs.
                          nullable: true
                          type: string
                        operations:
                          description: Operations say the same in the form of a JSON
                            patch.
                          items:
                            description: Operation hides one thing.
                            properties:
                              op:
                                description: Op is remove, replace or add to hide
                                  path, or ignore to hide that the object is missing.
                                nullable: true
                                type: string
                              path:
                                description: Path is a JSON pointer.
                                nullable: true
                                type: string
                              value:
                                description: Value makes no difference, since path
                                  is hidden whatever it holds.
                                nullable: true
                                type: string
                            type: object
                          nullable: true
                          type: array
                      type: object
                    nullable: true
                    type: array
                type: object
              downstreamResources:
                description: 'DownstreamResources is not supported: Pawl copies no
                  Secret or ConfigMap to a cluster.'
                items:
                  description: Unread is an object whose presence is reported, and
                    whose content is kept for Fleet.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              forceSyncGeneration:
                description: ForceSyncGeneration upgrades each release once whenever
                  it changes. A target's is not supported.
                format: int64
                type: integer
              helm:
                description: Helm names the chart, and holds its values.
                properties:
                  atomic:
                    description: Atomic rolls a failed upgrade back.
                    type: boolean
                  chart:
                    description: Chart is a chart's name in repo, or the address of
                      a .tgz. It stays empty for a registry.
                    nullable: true
                    type: string
                  disableDNS:
                    description: DisableDNS keeps templates from looking up hosts,
                      as Pawl always does.
                    type: boolean
                  disableDependencyUpdate:
                    description: DisableDependencyUpdate fetches no subcharts, which
                      a packaged chart never needs.
                    type: boolean
                  disablePreProcess:
                    description: DisablePreProcess leaves ${ } as it is, and templateValues
                      unused.
                    type: boolean
                  force:
                    description: Force makes an object anew when it cannot be changed
                      in place.
                    type: boolean
                  maxHistory:
                    description: MaxHistory is how many revisions are kept. The default
                      is 2.
                    format: int64
                    type: integer
                  releaseName:
                    description: ReleaseName is the Helm release's name. The default
                      follows from the bundle's.
                    nullable: true
                    type: string
                  repo:
                    description: Repo is a chart repository's address, or the oci://
                      address of a chart.
                    nullable: true
                    type: string
                  skipSchemaValidation:
                    description: SkipSchemaValidation does not check the values against
                      the chart's schema.
                    type: boolean
                  takeOwnership:
                    description: TakeOwnership takes over objects that exist and are
                      not the release's.
                    type: boolean
                  templateValues:
                    additionalProperties:
                      type: string
                    description: TemplateValues are templates of YAML, each of which
                      replaces one top-level value.
                    nullable: true
                    type: object
                  timeoutSeconds:
                    description: TimeoutSeconds limits each hook, and the wait for
                      the objects. With 0, a hook has 15 minutes and the wait no limit.
                    format: int64
                    type: integer
                  values:
                    description: Values go to the chart, once each ${ } in them has
                      been filled in for the cluster.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFiles:
                    description: ValuesFiles is for a bundle with files, and has no
                      effect in a HelmOp.
                    items:
                      type: string
                    nullable: true
                    type: array
                  valuesFrom:
                    description: ValuesFrom are read in each cluster, and win over
                      all other values.
                    items:
                      description: ValuesFrom names values in a cluster. With both
                        fields, the Secret's win.
                      properties:
                        configMapKeyRef:
                          description: ConfigMap names an entry of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: Key is the entry's. The default is values.yaml.
                              nullable: true
                              type: string
                            name:
                              description: Name is the object's.
                              nullable: true
                              type: string
                            namespace:
                              description: Namespace is the object's. The default
                                is the release's.
                              nullable: true
                              type: string
                          type: object
                        secretKeyRef:
                          description: Secret names an entry of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: Key is the entry's. The default is values.yaml.
                              nullable: true
                              type: string
                            name:
                              description: Name is the object's.
                              nullable: true
                              type: string
                            namespace:
                              description: Namespace is the object's. The default
                                is the release's.
                              nullable: true
                              type: string
                          type: object
                      type: object
                    nullable: true
                    type: array
                  version:
                    description: Version is a version or a range. The default is the
                      newest stable one.
                    nullable: true
                    type: string
                  waitForJobs:
                    description: WaitForJobs makes that wait cover Jobs.
                    type: boolean
                type: object
              helmOpOptions:
                description: HelmOpOptions has no effect, since helmSecretName and
                  insecureSkipTLSVerify take its place.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              helmSecretName:
                description: HelmSecretName names the Secret, in this namespace, with
                  the credentials for the chart.
                nullable: true
                type: string
              ignore:
                description: Ignore is not supported.
                nullable: true
                properties:
                  conditions:
                    description: 'Conditions is not supported: it would leave some
                      out of an object''s health.'
                    items:
                      description: Unread is an object whose presence is reported,
                        and whose content is kept for Fleet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                type: object
              insecureSkipTLSVerify:
                description: InsecureSkipTLSVerify accepts any certificate from the
                  chart's server.
                type: boolean
              keepResources:
                description: KeepResources leaves the objects running when the bundle
                  is removed.
                type: boolean
              kustomize:
                description: Kustomize is for a bundle with files, and has no effect
                  in a HelmOp.
                nullable: true
                properties:
                  dir:
                    description: Dir is its folder in the bundle.
                    nullable: true
                    type: string
                type: object
              labels:
                additionalProperties:
                  type: string
                description: Labels are the bundle's, for the selectors in the dependsOn
                  of others.
                type: object
              namespace:
                description: Namespace holds the release and all of its objects, none
                  of which may be cluster-wide.
                nullable: true
                type: string
              namespaceAnnotations:
                additionalProperties:
                  type: string
                description: NamespaceAnnotations are put on the release's namespace.
                nullable: true
                type: object
              namespaceLabels:
                additionalProperties:
                  type: string
                description: NamespaceLabels are put on the release's namespace.
                nullable: true
                type: object
              overwrites:
                description: Overwrites is for Fleet's own use, and is not supported.
                items:
                  description: Unread is an object whose presence is reported, and
                    whose content is kept for Fleet.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              paused:
                description: Paused holds every change back from the clusters.
                type: boolean
              pollingInterval:
                description: PollingInterval is how often a range in helm.version
                  is resolved again. Without it, or with 0, only an edit does that.
                maxLength: 32
                nullable: true
                pattern: ^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              resources:
                description: Resources has no effect, since a HelmOp has no files.
                items:
                  description: Unread is an object whose presence is reported, and
                    whose content is kept for Fleet.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              rolloutStrategy:
                description: RolloutStrategy paces a change across those Clusters.
                nullable: true
                properties:
                  autoPartitionSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: AutoPartitionSize is the size of each partition if
                      none is listed. The default is 25%.
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: is out of range
                      rule: 'type(self) in [int] ? self >= 0 && self < 1000000000
                        : true'
                  autoPartitionThreshold:
                    description: AutoPartitionThreshold is the number of clusters
                      from which they are divided like that. The default is 200.
                    nullable: true
                    type: integer
                  maxNew:
                    description: 'MaxNew is not supported: a new cluster gets the
                      bundle as soon as its partition does.'
                    nullable: true
                    type: integer
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: MaxUnavailable is how many clusters may be changing
                      or not ready. The default is all.
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: is out of range
                      rule: 'type(self) in [int] ? self >= 0 && self < 1000000000
                        : true'
                  maxUnavailablePartitions:
                    anyOf:
                    - type: integer
                    - type: string
                    description: MaxUnavailablePartitions is how many partitions may
                      fail before the rollout stops. The default is 0.
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: is out of range
                      rule: 'type(self) in [int] ? self >= 0 && self < 1000000000
                        : true'
                  partitions:
                    description: Partitions take a change in order. A cluster that
                      is in none gets nothing.
                    items:
                      description: Partition is one stage of a rollout.
                      properties:
                        clusterGroup:
                          description: ClusterGroup is the name of a group that the
                            Cluster is in.
                          nullable: true
                          type: string
                        clusterGroupSelector:
                          description: ClusterGroupSelector matches the labels of
                            a group that the Cluster is in.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        clusterName:
                          description: ClusterName is a Cluster's name, or the name
                            that Rancher shows for it.
                          nullable: true
                          type: string
                        clusterSelector:
                          description: ClusterSelector matches a Cluster's labels.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        maxUnavailable:
                          anyOf:
                          - type: integer
                          - type: string
                          description: MaxUnavailable is how many of its clusters
                            may be changing or not ready. The default is the strategy's.
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: is out of range
                            rule: 'type(self) in [int] ? self >= 0 && self < 1000000000
                              : true'
                        name:
                          description: Name is a label for people.
                          nullable: true
                          type: string
                      type: object
                    maxItems: 1000
                    nullable: true
                    type: array
                type: object
              serviceAccount:
                description: ServiceAccount is the account to act as in each cluster,
                  in the namespace that Fleet's agent had there.
                nullable: true
                type: string
              targetCustomizationMode:
                description: TargetCustomizationMode has no effect, since only a Cluster's
                  first target counts.
                enum:
                - FirstMatch
                - AllMatches
                type: string
              targetRestrictions:
                description: TargetRestrictions is for Fleet's own use, and is not
                  supported.
                items:
                  description: Unread is an object whose presence is reported, and
                    whose content is kept for Fleet.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              targets:
                description: |-
                  Targets choose the Clusters. The first entry that matches one decides its options.
                  The default is the ClusterGroup named default.
                items:
                  description: HelmOpTarget matches the Clusters that meet all of
                    its criteria, and lays its options over the HelmOp's for them.
                  properties:
                    allowedTargetNamespaceSelector:
                      description: AllowedTargetNamespaceSelector is not supported.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    clusterGroup:
                      description: ClusterGroup is the name of a group that the Cluster
                        is in.
                      nullable: true
                      type: string
                    clusterGroupSelector:
                      description: ClusterGroupSelector matches the labels of a group
                        that the Cluster is in.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    clusterName:
                      description: ClusterName is a Cluster's name, or the name that
                        Rancher shows for it.
                      nullable: true
                      type: string
                    clusterSelector:
                      description: ClusterSelector matches a Cluster's labels.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    correctDrift:
                      description: CorrectDrift undoes changes that others make to
                        the objects.
                      properties:
                        enabled:
                          description: Enabled turns repairs on.
                          type: boolean
                        force:
                          description: Force lets an upgrade make an object anew when
                            it cannot be changed in place.
                          type: boolean
                        keepFailHistory:
                          description: KeepFailHistory has no effect, since a repair
                            writes no history.
                          type: boolean
                      type: object
                    createNamespace:
                      description: CreateNamespace, if false, leaves it to others
                        to create the release's namespace.
                      nullable: true
                      type: boolean
                    defaultNamespace:
                      description: DefaultNamespace holds the release, and each object
                        that names no namespace. The default is default.
                      nullable: true
                      type: string
                    deleteCRDResources:
                      description: DeleteCRDResources lets an uninstall or upgrade
                        delete the CRDs among the chart's templates.
                      type: boolean
                    deleteNamespace:
                      description: 'DeleteNamespace is not supported: Pawl never deletes
                        a namespace that a chart does not hold.'
                      type: boolean
                    diff:
                      description: Diff says what does not count as drift.
                      nullable: true
                      properties:
                        comparePatches:
                          description: ComparePatches each hide something of the objects
                            that they match.
                          items:
                            description: ComparePatch hides fields, or the absence
                              of objects.
                            properties:
                              apiVersion:
                                description: APIVersion gives their group. Any version
                                  matches.
                                nullable: true
                                type: string
                              jsonPointers:
                                description: JSONPointers are the fields to hide,
                                  such as /spec/replicas.
                                items:
                                  type: string
                                nullable: true
                                type: array
                              kind:
                                description: Kind is theirs.
                                nullable: true
                                type: string
                              name:
                                description: Name, if set, is theirs. For the operation
                                  ignore, it is a regular expression.
                                nullable: true
                                type: string
                              namespace:
                                description: Namespace, if set, is theirs.
                                nullable: true
                                type: string
                              operations:
                                description: Operations say the same in the form of
                                  a JSON patch.
                                items:
                                  description: Operation hides one thing.
                                  properties:
                                    op:
                                      description: Op is remove, replace or add to
                                        hide path, or ignore to hide that the object
                                        is missing.
                                      nullable: true
                                      type: string
                                    path:
                                      description: Path is a JSON pointer.
                                      nullable: true
                                      type: string
                                    value:
                                      description: Value makes no difference, since
                                        path is hidden whatever it holds.
                                      nullable: true
                                      type: string
                                  type: object
                                nullable: true
                                type: array
                            type: object
                          nullable: true
                          type: array
                      type: object
                    doNotDeploy:
                      description: DoNotDeploy keeps the chart off those Clusters.
                      type: boolean
                    downstreamResources:
                      description: 'DownstreamResources is not supported: Pawl copies
                        no Secret or ConfigMap to a cluster.'
                      items:
                        description: Unread is an object whose presence is reported,
                          and whose content is kept for Fleet.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    forceSyncGeneration:
                      description: ForceSyncGeneration upgrades each release once
                        whenever it changes. A target's is not supported.
                      format: int64
                      type: integer
                    helm:
                      description: Helm names the chart, and holds its values.
                      properties:
                        atomic:
                          description: Atomic rolls a failed upgrade back.
                          type: boolean
                        chart:
                          description: Chart is a chart's name in repo, or the address
                            of a .tgz. It stays empty for a registry.
                          nullable: true
                          type: string
                        disableDNS:
                          description: DisableDNS keeps templates from looking up
                            hosts, as Pawl always does.
                          type: boolean
                        disableDependencyUpdate:
                          description: DisableDependencyUpdate fetches no subcharts,
                            which a packaged chart never needs.
                          type: boolean
                        disablePreProcess:
                          description: DisablePreProcess leaves ${ } as it is, and
                            templateValues unused.
                          type: boolean
                        force:
                          description: Force makes an object anew when it cannot be
                            changed in place.
                          type: boolean
                        maxHistory:
                          description: MaxHistory is how many revisions are kept.
                            The default is 2.
                          format: int64
                          type: integer
                        releaseName:
                          description: ReleaseName is the Helm release's name. The
                            default follows from the bundle's.
                          nullable: true
                          type: string
                        repo:
                          description: Repo is a chart repository's address, or the
                            oci:// address of a chart.
                          nullable: true
                          type: string
                        skipSchemaValidation:
                          description: SkipSchemaValidation does not check the values
                            against the chart's schema.
                          type: boolean
                        takeOwnership:
                          description: TakeOwnership takes over objects that exist
                            and are not the release's.
                          type: boolean
                        templateValues:
                          additionalProperties:
                            type: string
                          description: TemplateValues are templates of YAML, each
                            of which replaces one top-level value.
                          nullable: true
                          type: object
                        timeoutSeconds:
                          description: TimeoutSeconds limits each hook, and the wait
                            for the objects. With 0, a hook has 15 minutes and the
                            wait no limit.
                          format: int64
                          type: integer
                        values:
                          description: Values go to the chart, once each ${ } in them
                            has been filled in for the cluster.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFiles:
                          description: ValuesFiles is for a bundle with files, and
                            has no effect in a HelmOp.
                          items:
                            type: string
                          nullable: true
                          type: array
                        valuesFrom:
                          description: ValuesFrom are read in each cluster, and win
                            over all other values.
                          items:
                            description: ValuesFrom names values in a cluster. With
                              both fields, the Secret's win.
                            properties:
                              configMapKeyRef:
                                description: ConfigMap names an entry of a ConfigMap.
                                nullable: true
                                properties:
                                  key:
                                    description: Key is the entry's. The default is
                                      values.yaml.
                                    nullable: true
                                    type: string
                                  name:
                                    description: Name is the object's.
                                    nullable: true
                                    type: string
                                  namespace:
                                    description: Namespace is the object's. The default
                                      is the release's.
                                    nullable: true
                                    type: string
                                type: object
                              secretKeyRef:
                                description: Secret names an entry of a Secret.
                                nullable: true
                                properties:
                                  key:
                                    description: Key is the entry's. The default is
                                      values.yaml.
                                    nullable: true
                                    type: string
                                  name:
                                    description: Name is the object's.
                                    nullable: true
                                    type: string
                                  namespace:
                                    description: Namespace is the object's. The default
                                      is the release's.
                                    nullable: true
                                    type: string
                                type: object
                            type: object
                          nullable: true
                          type: array
                        version:
                          description: Version is a version or a range. The default
                            is the newest stable one.
                          nullable: true
                          type: string
                        waitForJobs:
                          description: WaitForJobs makes that wait cover Jobs.
                          type: boolean
                      type: object
                    ignore:
                      description: Ignore is not supported.
                      nullable: true
                      properties:
                        conditions:
                          description: 'Conditions is not supported: it would leave
                            some out of an object''s health.'
                          items:
                            description: Unread is an object whose presence is reported,
                              and whose content is kept for Fleet.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                          type: array
                      type: object
                    keepResources:
                      description: KeepResources leaves the objects running when the
                        bundle is removed.
                      type: boolean
                    kustomize:
                      description: Kustomize is for a bundle with files, and has no
                        effect in a HelmOp.
                      nullable: true
                      properties:
                        dir:
                          description: Dir is its folder in the bundle.
                          nullable: true
                          type: string
                      type: object
                    name:
                      description: Name is a label for people.
                      nullable: true
                      type: string
                    namespace:
                      description: Namespace holds the release and all of its objects,
                        none of which may be cluster-wide.
                      nullable: true
                      type: string
                    namespaceAnnotations:
                      additionalProperties:
                        type: string
                      description: NamespaceAnnotations are put on the release's namespace.
                      nullable: true
                      type: object
                    namespaceLabels:
                      additionalProperties:
                        type: string
                      description: NamespaceLabels are put on the release's namespace.
                      nullable: true
                      type: object
                    overwrites:
                      description: Overwrites is for Fleet's own use, and is not supported.
                      items:
                        description: Unread is an object whose presence is reported,
                          and whose content is kept for Fleet.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    serviceAccount:
                      description: ServiceAccount is the account to act as in each
                        cluster, in the namespace that Fleet's agent had there.
                      nullable: true
                      type: string
                    yaml:
                      description: YAML is for a bundle with files, and has no effect
                        in a HelmOp.
                      nullable: true
                      properties:
                        overlays:
                          description: Overlays are folders under overlays/, applied
                            in order.
                          items:
                            type: string
                          nullable: true
                          type: array
                      type: object
                  type: object
                type: array
              valuesHash:
                description: ValuesHash is for Fleet's own use, and is not supported.
                type: string
              yaml:
                description: YAML is for a bundle with files, and has no effect in
                  a HelmOp.
                nullable: true
                properties:
                  overlays:
                    description: Overlays are folders under overlays/, applied in
                      order.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
            type: object
          status:
            description: Status is a report on it.
            properties:
              conditions:
                description: Conditions are Ready, Accepted, Stalled and Supported,
                  with GitPolling for a GitRepo, or Polled and Observed for a HelmOp.
                items:
                  description: Condition has the fields that Fleet's schema keeps.
                  properties:
                    lastTransitionTime:
                      description: LastTransitionTime is when status last changed.
                      type: string
                    lastUpdateTime:
                      description: LastUpdateTime is when any of it last changed.
                      type: string
                    message:
                      description: Message is the cause, for people.
                      type: string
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
              desiredReadyClusters:
                description: DesiredReadyClusters counts the targeted Clusters.
                type: integer
              display:
                description: Display is the report in short.
                properties:
                  error:
                    description: Error is true if the source or one of the bundles
                      cannot be read.
                    type: boolean
                  message:
                    description: Message explains it.
                    type: string
                  readyBundleDeployments:
                    description: ReadyBundleDeployments is READY/ALL, counting one
                      release for each bundle and cluster.
                    type: string
                  state:
                    description: State is the worst of their states, unless all are
                      ready.
                    type: string
                type: object
              lastPollingTriggered:
                description: LastPollingTime is when Fleet last polled. A recent one
                  shows that it runs.
                format: date-time
                nullable: true
                type: string
              readyClusters:
                description: ReadyClusters counts the targeted Clusters on which every
                  bundle is ready.
                type: integer
              summary:
                description: Summary counts the releases by state.
                properties:
                  desiredReady:
                    description: DesiredReady counts them all.
                    type: integer
                  errApplied:
                    description: ErrApplied counts those whose change has failed.
                    type: integer
                  modified:
                    description: Modified counts those that have drifted.
                    type: integer
                  nonReadyResources:
                    description: NonReadyResources lists the worst ten that are not
                      ready.
                    items:
                      description: NonReadyResource is one release that is not ready.
                      properties:
                        bundleState:
                          description: State is its state.
                          nullable: true
                          type: string
                        message:
                          description: Message is the cause.
                          nullable: true
                          type: string
                        name:
                          description: Name is that of the bundle, of the cluster,
                            or both.
                          nullable: true
                          type: string
                      type: object
                    nullable: true
                    type: array
                  notReady:
                    description: NotReady counts those whose objects are applied but
                      not healthy.
                    type: integer
                  outOfSync:
                    description: OutOfSync counts those whose change a pause or the
                      rollout holds back.
                    type: integer
                  pending:
                    description: Pending counts those that have no Release yet.
                    type: integer
                  ready:
                    description: Ready counts those that are as declared.
                    type: integer
                  waitApplied:
                    description: WaitApplied counts those whose change is under way.
                    type: integer
                type: object
              version:
                description: Version is what helm.version was last resolved to. A
                  Fleet that returns goes on from it.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
