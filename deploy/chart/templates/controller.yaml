{{- $bootstrap := .Values.bootstrap.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pawl
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: pawl}
spec:
  replicas: {{ .Values.replicas }}
  {{- if $bootstrap }}
  # Two pods on one node would want the same ports.
  strategy: {type: Recreate}
  {{- else }}
  # Left to the server's default, rollingUpdate would have no owner, and no later apply could change to Recreate.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: pawl}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pawl}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: pawl
      {{- with .Values.priorityClassName | default (ternary "system-cluster-critical" "" $bootstrap) }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $bootstrap }}
      # The pod network, Services and cluster DNS may be among the charts that are still to be installed.
      hostNetwork: true
      dnsPolicy: Default
      {{- end }}
      {{- if or $bootstrap .Values.tolerations }}
      tolerations:
        {{- if $bootstrap }}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: node-role.kubernetes.io/etcd, operator: Exists}
        {{- end }}
        {{- with .Values.tolerations }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- end }}
      {{- if and $bootstrap (regexMatch `^(localhost|127(\.\d+){3}|[0:]*:1)$` .Values.bootstrap.host) }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pawl
          image: {{ required "set the value image to one that you have pushed with make image PUSH=REGISTRY/NAME:TAG" .Values.image | quote }}
          args:
            - controller
            - --metrics-bind-address={{ ternary "127.0.0.1:10280" ":8080" $bootstrap }}
            - --health-probe-bind-address={{ ternary "127.0.0.1:10281" ":8081" $bootstrap }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- if $bootstrap }}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ quote .Values.bootstrap.host }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ quote .Values.bootstrap.port }}}
            {{- else }}
            - {name: PAWL_POD_NAMESPACE, value: {{ quote .Release.Namespace }}}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- if not $bootstrap }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          {{- end }}
          {{- $probed := ternary "host: 127.0.0.1, port: 10281" "port: probes" $bootstrap }}
          livenessProbe:
            httpGet: {path: /healthz, {{ $probed }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, {{ $probed }}}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
