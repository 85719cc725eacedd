{{- /* A rollback and an uninstall reuse an earlier render, so their hooks need names of their own to be told apart. */}}
{{- if .Values.hooks }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: scratch
  labels: {{ include "labels" (list . "scratch") }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}
{{- include "hookJob" (list . "before" "pre-install,pre-upgrade" "before-hook-creation") }}
{{- include "hookPod" (list . "after" "post-install,post-upgrade" "hook-succeeded") }}
{{- include "hookPod" (list . "check" "test" "before-hook-creation") }}
{{- end }}
{{- if .Values.hookClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: workspace
  labels: {{ include "labels" (list . "workspace") }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
{{- end }}
{{- if .Values.undoHooks }}
{{- include "hookJob" (list . "pre-rollback" "pre-rollback" "before-hook-creation") }}
{{- include "hookPod" (list . "post-rollback" "post-rollback" "before-hook-creation") }}
{{- include "hookJob" (list . "pre-delete" "pre-delete" "hook-succeeded") }}
{{- include "hookPod" (list . "post-delete" "post-delete" "before-hook-creation") }}
{{- end }}
