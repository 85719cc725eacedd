{{/* The start of a workload named web, up to its pod's spec. Its argument is the kind. */}}
{{- define "workload" -}}
apiVersion: apps/v1
kind: {{ . }}
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
{{- end }}

{{/* A whole Job. Its arguments are the name, the annotations and, if it is to fail, true. */}}
{{- define "job" -}}
apiVersion: batch/v1
kind: Job
metadata: {name: {{ first . }}, annotations: { {{- index . 1 -}} }}
spec:
  backoffLimit: 0
  template:
    {{- if and (eq (len .) 3) (last .) }}
    metadata: {annotations: {devcluster.pawl.dev/behavior: fail}}
    {{- end }}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: job}]
{{- end }}
