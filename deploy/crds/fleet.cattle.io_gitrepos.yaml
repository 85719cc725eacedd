---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gitrepos.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: GitRepo
    listKind: GitRepoList
    plural: gitrepos
    singular: gitrepo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.repo
      name: Repo
      type: string
    - jsonPath: .status.commit
      name: Commit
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
        description: GitRepo deploys the bundles of a Git repository to Clusters in
          its namespace.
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
            description: Spec says what to read and where it goes.
            properties:
              branch:
                description: Branch is followed as it moves. The default is master.
                nullable: true
                type: string
              bundles:
                description: Bundles lists the bundles one by one, instead of searching
                  paths.
                items:
                  description: BundlePath names one bundle.
                  properties:
                    base:
                      description: Base is the bundle's folder.
                      type: string
                    options:
                      description: Options is a file under base to read instead of
                        fleet.yaml.
                      nullable: true
                      type: string
                  type: object
                type: array
              caBundle:
                description: CABundle holds more certificate authorities to trust,
                  as PEM in base64.
                format: byte
                nullable: true
                type: string
              clientSecretName:
                description: ClientSecretName names the Secret with the credentials
                  for Git. The default is gitcredential, if that exists.
                nullable: true
                type: string
              correctDrift:
                description: CorrectDrift undoes changes that others make to the bundles'
                  objects.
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
              deleteNamespace:
                description: 'DeleteNamespace is not supported: Pawl never deletes
                  a namespace that a chart does not hold.'
                type: boolean
              disablePolling:
                description: DisablePolling looks for a new commit only after a webhook
                  or a change to this spec.
                type: boolean
              forceSyncGeneration:
                description: ForceSyncGeneration reads the repository again, and upgrades
                  each release once, whenever it changes.
                format: int64
                type: integer
              helmRepoURLRegex:
                description: HelmRepoURLRegex must match the start of a chart's address
                  for the credentials to be sent there.
                nullable: true
                type: string
              helmSecretName:
                description: HelmSecretName names the Secret with the credentials
                  for the chart repositories that helmRepoURLRegex matches.
                nullable: true
                type: string
              helmSecretNameForPaths:
                description: HelmSecretNameForPaths names a Secret whose secrets-path.yaml
                  has such credentials for each bundle's folder.
                nullable: true
                type: string
              imageScanCommit:
                description: 'ImageScanCommit is not supported: Pawl never writes
                  to a repository.'
                properties:
                  authorEmail:
                    type: string
                  authorName:
                    type: string
                  messageTemplate:
                    type: string
                type: object
              imageScanInterval:
                description: 'ImageScanInterval is not supported: Pawl scans no images.'
                type: string
              insecureSkipTLSVerify:
                description: InsecureSkipTLSVerify accepts any certificate from the
                  Git server.
                type: boolean
              keepResources:
                description: KeepResources leaves a bundle's objects running when
                  the bundle, or this GitRepo, is removed.
                type: boolean
              ociRegistrySecret:
                description: 'OCIRegistrySecret is not supported: Pawl stores no bundles.'
                type: string
              paths:
                description: Paths are glob patterns for the folders to search for
                  bundles. The default is the root.
                items:
                  type: string
                nullable: true
                type: array
              paused:
                description: Paused holds every change back from the clusters.
                type: boolean
              pollingInterval:
                description: PollingInterval is how often to look for a new commit.
                  The default, and the meaning of 0, is 15s.
                maxLength: 32
                nullable: true
                pattern: ^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              repo:
                description: Repo is the repository's address, for HTTP, HTTPS or
                  SSH.
                minLength: 1
                type: string
              revision:
                description: Revision is a commit or a tag, to use instead of a branch.
                nullable: true
                type: string
              serviceAccount:
                description: ServiceAccount is the account to act as in each cluster,
                  in the namespace that Fleet's agent had there.
                nullable: true
                type: string
              targetNamespace:
                description: TargetNamespace takes every object of every bundle, whatever
                  fleet.yaml says.
                nullable: true
                type: string
              targets:
                description: 'Targets choose the Clusters: those that match any entry.
                  The default is the ClusterGroup named default.'
                items:
                  description: GitTarget matches the Clusters that meet all of its
                    criteria. With none, it matches nothing.
                  properties:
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
                    name:
                      description: Name is a label for people.
                      nullable: true
                      type: string
                  type: object
                type: array
              webhookSecret:
                description: WebhookSecret names the Secret that webhooks for this
                  repository must be signed with.
                type: string
            required:
            - repo
            type: object
          status:
            description: Status is a report on it.
            properties:
              commit:
                description: Commit is the newest one that was read.
                type: string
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
              observedGeneration:
                description: ObservedGeneration is the generation that this report
                  is about.
                format: int64
                type: integer
              pollingCommit:
                description: PollingCommit is the last that Fleet's polls saw. Pawl
                  clears it, since Fleet would go back to it.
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
              updateGeneration:
                description: UpdateGeneration is kept apart from spec.forceSyncGeneration,
                  so that a Fleet that returns reads the repository again.
                format: int64
                type: integer
              webhookCommit:
                description: WebhookCommit is the same for Fleet's webhook.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
