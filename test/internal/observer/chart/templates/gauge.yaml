{{- if .Values.gauge }}
apiVersion: test.pawl.dev/v1
kind: Gauge
metadata:
  name: gauge
  labels: {{ include "labels" (list . "gauge") }}
{{- include "hookJob" (list . "mended" "post-install,post-upgrade" "hook-succeeded") }}
{{- end }}
