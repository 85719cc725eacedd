apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  value: {{ .Chart.Version }} {{ .Values.value | default "none" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: {helm.sh/hook: {{ .Values.hook | default "pre-install,pre-upgrade,pre-rollback" | quote }}}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations: {devcluster.pawl.dev/behavior: {{ .Values.behavior | default "" | quote }}}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: job}]
