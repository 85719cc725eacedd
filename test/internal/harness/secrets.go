package harness

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Transforming is a chart that makes all manner of things from the secrets in TransformedValues.
// It reads them from its values, or else from the Secret "looked-up". Only .Values.value is no secret.
var Transforming = Files{
	"_secrets.tpl": `{{ define "secrets" }}{{ if .Values.auth }}{{ toYaml .Values.auth }}{{ else }}
{{- range $key, $value := (lookup "v1" "Secret" .Release.Namespace "looked-up").data }}
{{ $key }}: {{ b64dec $value | quote }}
{{- end }}{{ end }}{{ end }}`,
	"made.yaml": `{{ $s := include "secrets" . | fromYaml }}
{{ if and .Values.picky (not (hasPrefix "zq" $s.word)) }}{{ fail "the word must start with zq" }}{{ end }}
{{ if .Values.fail }}{{ fail (print "refusing " (upper $s.word)) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: made}
data:
  value: {{ quote .Values.value }}
  file: |
    level: {{ .Values.value }}
    {{- pick $s "long" "quoted" | toYaml | nindent 4 }}
    constant: stays visible
  url: db://app:{{ urlquery $s.quoted }}@db/{{ .Values.value }}
  packed: {{ toJson $s | b64enc }}
  upper: {{ upper $s.word }}
  hash: {{ sha256sum $s.word | quote }}
  cut: {{ substr 2 9 $s.word }}
  part: {{ (split "'" $s.quoted)._1 | default "none" }}
  last: {{ splitList " " $s.long | last }}
  pin: {{ quote $s.pin }}
  sum: {{ add $s.pin 1 | quote }}
  key-{{ upper $s.word }}: keyed
---
apiVersion: v1
kind: ConfigMap
metadata: {name: named-{{ sha1sum $s.word | trunc 10 }}}
data: {value: {{ quote .Values.value }} }
`,
	"NOTES.txt": `{{ $s := include "secrets" . | fromYaml }}Level {{ .Values.value }}, word {{ upper $s.word }}
{{ pick $s "long" "quoted" | toYaml }}`,
}

// TransformedValues are secrets for Transforming. Each word in them starts with zq and holds tag.
func TransformedValues(tag string, pin int) map[string]string {
	return map[string]string{
		"word": "zq" + tag + "hunter", "quoted": fmt.Sprintf("zq%[1]sit'zq%[1]ss & zq%[1]s", tag),
		"long": strings.TrimSpace(strings.Repeat("zq"+tag+"horse ", 12)), "pin": fmt.Sprint(pin),
	}
}

// Transformed returns what the installed Transforming has made of its secrets, as a diff or a message would spell it.
func (e *Env) Transformed(tag string) []string {
	e.T.Helper()
	data := Read[corev1.ConfigMap](e, "made").Data
	_, name, _ := strings.Cut(e.Kubectl("", "get", "configmaps", "-o=name"), "named-")
	made := []string{"zq" + tag, strings.ToUpper("zq" + tag), name[:10], data["packed"][16:40], data["hash"][:16], data["cut"]}
	for _, key := range []string{"pin", "sum"} {
		made = append(made, fmt.Sprintf(`%s: "%s"`, key, data[key]), fmt.Sprintf(`%s: \"%s\"`, key, data[key]))
	}
	return made
}
