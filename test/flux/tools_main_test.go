package flux

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"strings"

	"pawl.dev/pawl/internal/devcluster/node"
	h "pawl.dev/pawl/test/internal/harness"
)

// anyCode is for a command whose exit code depends on what other tests have left.
const anyCode = -1

// pawl runs a command, fails the test unless it exits with code, and returns its standard output and its standard error.
func pawl(e *h.Env, code int, stdin string, args ...string) (stdout, stderr string) {
	e.T.Helper()
	var out, problems bytes.Buffer
	cmd := h.Command(h.Pawl, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &problems
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		e.Must(err)
	}
	if e.T.Logf("$ pawl %s\n%s%s", strings.Join(args, " "), &out, &problems); code != anyCode {
		h.Want(e, "the exit code", cmd.ProcessState.ExitCode(), code)
	}
	return out.String(), problems.String()
}

// exits is pawl in the test's namespace, with all that it prints.
func (w *world) exits(code int, args ...string) string {
	w.T.Helper()
	stdout, stderr := pawl(w.Env, code, "", append(args, "-n", w.Namespace)...)
	return stdout + stderr
}

func decoded[T any](e *h.Env, code int, args ...string) (value T) {
	e.T.Helper()
	stdout, _ := pawl(e, code, "", append(args, "-o", "json")...)
	e.Must(json.Unmarshal([]byte(stdout), &value))
	return value
}

// fluxService is the YAML of one of Flux's Services, with a pod for which the server at an address on loopback answers.
func fluxService(e *h.Env, name, address string) string {
	server, err := url.Parse(address)
	e.Must(err)
	return fmt.Sprintf(`---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {%[2]s9090: "%[3]s"}}
    spec: {containers: [{name: manager, image: flux, ports: [{name: http, containerPort: 9090}]}]}
`, name, node.PortAnnotation, server.Port())
}

// onService gives an artifact the address that source-controller has in a cluster.
func onService(address, namespace string) string {
	return "http://source-controller." + namespace + ".svc.cluster.local." + address[strings.LastIndex(address, "/"):]
}

// shutNamespace admits only the namespace's own pods, as Flux's default policies do on all ports but two.
const shutNamespace = `---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: own-pods-only}
spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}
`
