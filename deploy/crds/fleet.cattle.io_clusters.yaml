---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusters.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.display.readyBundles
      name: Bundles-Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Cluster is a cluster that the GitRepos of its namespace can deploy
          to.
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
            description: Spec says how to reach the cluster.
            properties:
              agentAffinity:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              agentEnvVars:
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              agentNamespace:
                description: AgentNamespace holds the service accounts that bundles
                  name. The default is cattle-fleet-system.
                nullable: true
                type: string
              agentPullSecrets:
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              agentResources:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              agentSchedulingCustomization:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              agentTolerations:
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              clientID:
                nullable: true
                type: string
              hostNetwork:
                nullable: true
                type: boolean
              kubeConfigSecret:
                description: KubeConfigSecret names the Secret whose key value holds
                  the cluster's kubeconfig.
                nullable: true
                type: string
              kubeConfigSecretNamespace:
                description: KubeConfigSecretNamespace holds that Secret. The default
                  is the Cluster's namespace.
                nullable: true
                type: string
              paused:
                description: Paused holds every change back from this cluster.
                type: boolean
              privateRepoURL:
                nullable: true
                type: string
              redeployAgentGeneration:
                format: int64
                type: integer
              templateValues:
                description: TemplateValues are what fleet.yaml reads as .ClusterValues.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            description: Status is a report on its releases.
            properties:
              conditions:
                description: Conditions holds Ready.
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
              desiredReadyGitRepos:
                description: DesiredReadyGitRepos counts the GitRepos that deploy
                  here.
                type: integer
              desiredReadyHelmOps:
                description: DesiredReadyHelmOps counts the HelmOps that deploy here.
                type: integer
              display:
                description: Display is the report in short.
                properties:
                  readyBundles:
                    description: ReadyBundles is READY/ALL.
                    type: string
                  state:
                    description: State is the worst of the bundles' states, unless
                      all are ready.
                    type: string
                type: object
              readyGitRepos:
                description: ReadyGitRepos counts the GitRepos whose bundles are all
                  ready here.
                type: integer
              readyHelmOps:
                description: ReadyHelmOps counts the HelmOps that are ready here.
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
