package harness

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
)

// ChartName is the name of every chart that Publish makes.
const ChartName = "app"

// Files are a chart's files by path. A name without a folder is a template,
// except for Chart.yaml, values.yaml and values.schema.json.
type Files map[string]string

// Archive packs a chart, and supplies its Chart.yaml unless files has one.
func (e *Env) Archive(version string, files ...Files) []byte {
	all := Files{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", ChartName, version)}
	for _, more := range files {
		maps.Copy(all, more)
	}
	packed := map[string]string{}
	for name, text := range all {
		if !strings.Contains(name, "/") && name != "Chart.yaml" && !strings.HasPrefix(name, "values.") {
			name = "templates/" + name
		}
		packed[name] = text
	}
	return sourcetest.Archive(e.T, packed)
}

// Publish adds a chart version to the test's repository, and returns the path of a copy for the helm CLI.
func (e *Env) Publish(version string, files ...Files) string {
	e.T.Helper()
	archive := e.Archive(version, files...)
	e.Repo.Add(ChartName, version, archive)
	path := filepath.Join(e.T.TempDir(), ChartName+"-"+version+".tgz")
	e.Must(os.WriteFile(path, archive, 0o600))
	return path
}

// ConfigMap is a template whose key "value" holds .Values.value.
func ConfigMap(name string, annotations ...string) Files {
	return object(name, "v1", "ConfigMap", annotations, "data:\n  value: {{ .Values.value | default \"none\" | quote }}\n")
}

// Job is a template of a Job that does not retry its pod. spec holds more fields, each as "name: value".
func Job(name string, annotations []string, spec ...string) Files {
	return object(name, "batch/v1", "Job", annotations, "spec:\n  backoffLimit: 0\n"+indent(spec, 2)+`  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: job}]
`)
}

// Pod is a template of a Pod that runs to completion. spec holds more fields.
func Pod(name string, annotations []string, spec ...string) Files {
	return object(name, "v1", "Pod", annotations,
		"spec:\n  restartPolicy: Never\n  containers: [{name: main, image: job}]\n"+indent(spec, 2))
}

// Deployment is a template whose image is .Values.image, and whose pods stay
// unready if that is "broken". spec holds more fields.
func Deployment(name string, spec ...string) Files {
	return object(name, "apps/v1", "Deployment", nil, "spec:\n"+indent(spec, 2)+strings.ReplaceAll(`  selector:
    matchLabels: {app: "NAME"}
  template:
    metadata:
      labels: {app: "NAME"}
      {{- if eq (.Values.image | default "") "broken" }}
      annotations: {devcluster.pawl.dev/behavior: hold}
      {{- end }}
    spec:
      containers: [{name: main, image: {{ .Values.image | default "server" }}}]
`, "NAME", name))
}

// Claim is a template of a PersistentVolumeClaim.
func Claim(name string, annotations ...string) Files {
	return object(name, "v1", "PersistentVolumeClaim", annotations, `spec:
  accessModes: [{{ .Values.access | default "ReadWriteOnce" }}]
  resources: {requests: {storage: 1Gi}}
`)
}

// CRD is the text of a CRD for the kind Widget in a group. Its spec has the given string fields.
func CRD(group, version string, fields ...string) string {
	properties := make([]string, len(fields))
	for i, field := range fields {
		properties[i] = field + ": {type: string}"
	}
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: %s
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {%s}}
`, group, version, strings.Join(properties, ", "))
}

// Hook returns the annotations of a hook. more are each "name: value", without the helm.sh/ prefix.
func Hook(events string, more ...string) []string {
	annotations := []string{"helm.sh/hook: " + events}
	for _, annotation := range more {
		annotations = append(annotations, "helm.sh/"+annotation)
	}
	return annotations
}

func object(name, apiVersion, kind string, annotations []string, body string) Files {
	text := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n", apiVersion, kind, name)
	if len(annotations) > 0 {
		text += "  annotations:\n" + indent(annotations, 4)
	}
	return Files{notInNames.ReplaceAllString(strings.ToLower(kind+"-"+name), "-") + ".yaml": text + body}
}

func indent(lines []string, width int) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.Repeat(" ", width) + line + "\n")
	}
	return text.String()
}
