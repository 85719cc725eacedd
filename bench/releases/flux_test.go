package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/kube/manifest"
)

func TestAWrongFluxIsRefusedBeforeAnythingStarts(t *testing.T) {
	showing := func(flag string) string { return "#!/bin/sh\necho '  " + flag + " string' >&2\nexit 2\n" }
	crdsOf := func(kinds ...string) string {
		var documents []string
		for _, name := range kinds {
			version, kind, _ := strings.Cut(name, "/")
			documents = append(documents, fmt.Sprintf("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"+
				"metadata: {name: %s}\nspec: {names: {kind: %[1]s}, versions: [{name: %s}]}", kind, version))
		}
		return strings.Join(documents, "\n---\n")
	}
	const helmCRDs, sourceCRDs = "helm-controller.crds.yaml", "source-controller.crds.yaml"
	for name, c := range map[string]struct{ file, content, problem string }{
		"all is there":      {},
		"saved on Windows":  {sourceCRDs, "\ufeff" + strings.ReplaceAll(crdsOf(sourceController.kinds...), "\n", "\r\n"), ""},
		"no program":        {"source-controller", "", "cannot run source-controller"},
		"another machine's": {"helm-controller", "\xcf\xfa\xed\xfe", "exec format error"},
		"the other program": {"helm-controller", showing(sourceController.telltale), "is not Flux's helm-controller"},
		"no CRDs":           {helmCRDs, "", helmCRDs + ": no such file"},
		"old CRDs":          {helmCRDs, crdsOf("v2beta1/HelmRelease"), "lacks the CRD of v2/HelmRelease"},
		"too few CRDs":      {sourceCRDs, crdsOf(sourceController.kinds[1:]...), "lacks the CRD of v1/Bucket"},
		"more than CRDs":    {helmCRDs, "apiVersion: v1\nkind: Namespace\nmetadata: {name: flux-system}", "Namespace flux-system"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, files := t.TempDir(), map[string]string{
				"helm-controller": showing(helmController.telltale), helmCRDs: crdsOf(helmController.kinds...),
				"source-controller": showing(sourceController.telltale), sourceCRDs: crdsOf(sourceController.kinds...),
			}
			files[c.file] = c.content
			for file, content := range files {
				if content == "" {
					continue
				}
				if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			build, err := openFlux(t.Context(), dir)
			if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
				t.Fatalf("got %v, want a problem with %q", err, c.problem)
			}
			if err != nil {
				return
			}
			if crds, err := manifest.Parse(build.crds, "the CRDs"); len(crds) != 6 {
				t.Errorf("got %d CRDs and %v, want all six", len(crds), err)
			}
		})
	}
}
