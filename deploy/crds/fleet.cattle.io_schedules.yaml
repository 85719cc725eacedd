---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: schedules.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Schedule
    listKind: ScheduleList
    plural: schedules
    singular: schedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .status.active
      name: Active
      type: string
    - jsonPath: .status.nextStartTime
      name: NextStart
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Schedule lets some Clusters of its namespace be changed only
          at certain times.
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
            description: Spec says when, and for which Clusters.
            properties:
              duration:
                description: Duration is how long it stays open.
                maxLength: 32
                pattern: ^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              location:
                description: Location is the time zone, such as Europe/Paris. The
                  default is the controller's.
                type: string
              schedule:
                description: Schedule says when a window opens. It is a Quartz cron
                  expression, whose first field is the second.
                type: string
              targets:
                description: Targets choose the Clusters.
                properties:
                  clusters:
                    description: Clusters chooses those that match any entry.
                    items:
                      description: GitTarget matches the Clusters that meet all of
                        its criteria. With none, it matches nothing.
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
                        name:
                          description: Name is a label for people.
                          nullable: true
                          type: string
                      type: object
                    type: array
                type: object
            type: object
          status:
            description: Status is a report on it.
            properties:
              active:
                description: Active is true while a window is open.
                type: boolean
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
              matchingClusters:
                description: MatchingClusters names the Clusters that it binds.
                items:
                  type: string
                type: array
              nextStartTime:
                description: NextStartTime is when the next one opens.
                format: date-time
                nullable: true
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
