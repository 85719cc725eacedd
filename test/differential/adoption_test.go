package differential

import (
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

// The checksum is random in an install, where lookup finds nothing, and stable ever after.
func TestAdoptionOfAChecksumOverALookedUpPassword(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.StartController()
	vault := publish(e, "1.0.0", []h.Files{{"vault.yaml": `
{{- define "pin" }}{{ dig "data" "pin" (randNumeric 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "vault") }}{{ end -}}
apiVersion: v1
kind: Secret
metadata:
  name: vault
  annotations: {checksum: {{ include "pin" . | sha256sum | quote }}}
data: {pin: {{ include "pin" . }}}
`}})
	e.Must(helm4.deploy(e, vault, options{}))
	e.Must(pawl{}.deploy(e, vault, options{}))
	e.Release(releaseName).WantHistory("1 deployed")
}

// Helm 3 shows templates the nulls among a chart's defaults, and trims the blank lines that |+ keeps.
func TestAdoptionOfWhatOnlyHelm3RendersSo(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.StartController()
	agent := publish(e, "1.0.0", []h.Files{{"values.yaml": "agent: {image: worker, user: null}", "agent.yaml": `
apiVersion: v1
kind: ConfigMap
metadata: {name: agent}
data:
  checksum: {{ toYaml .Values.agent | sha256sum | quote }}
  config: |+
    retries: 3
`}})
	e.Must(helm3.deploy(e, agent, options{}))
	e.Must(pawl{}.deploy(e, agent, options{}))
	e.Release(releaseName).WantHistory("1 deployed")
}
