apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  value: {{ .Chart.Version }} {{ .Values.value }}
  url: postgres://app:{{ .Values.auth.password }}@db
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {cookie: {{ randAlphaNum 8 | quote }}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: released.example/v1
kind: Widget
metadata: {name: {{ .Release.Name }}}
spec: {size: large}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-seed
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: job}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: job}]
