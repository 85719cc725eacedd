package render

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/yamlslip"
)

const (
	kustomizeOutput = "kustomized.yaml"
	// renderedFile holds a chart's output beside the kustomization file. It has
	// Fleet's name, which a Kustomization written for Fleet may list itself.
	renderedFile = "fleet-manifests.yaml"
)

// KustomizationIn returns the path of a folder's kustomization file, or "".
func KustomizationIn(files fs.FS, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, err := fs.Lstat(files, path.Join(dir, name)); err == nil {
			return path.Join(dir, name)
		}
	}
	return ""
}

func kustomizeFolder(lookUp func(string) fileAnswer, dir string) ([]File, error) {
	documents, err := kustomize(lookUp, dir)
	if err != nil {
		return nil, err
	}
	text, err := encodeDocuments(documents)
	return []File{{Name: literalFolder + kustomizeOutput, Data: text}}, err
}

// kustomize returns the objects as JSON.
func kustomize(lookUp func(string) fileAnswer, dir string) (objects [][]byte, err error) {
	files := &kustomizeFiles{FileSystem: filesys.MakeFsInMemory(), lookUp: lookUp, known: map[string]fileAnswer{}}
	// Its notices of deprecation would fill the buffer that explains a crash.
	stderr := os.Stderr
	os.Stderr = nil
	defer func() {
		if os.Stderr = stderr; files.ownSchema {
			openapi.ResetOpenAPI() // It is global, and the next job may be someone else's.
		}
	}()
	options := krusty.MakeDefaultOptions() // They allow neither plugins nor Helm.
	options.LoadRestrictions, options.Reorder = types.LoadRestrictionsNone, krusty.ReorderOptionUnspecified
	built, err := krusty.MakeKustomizer(options).Run(files, path.Join(mountPoint, dir))
	if files.refusal != nil {
		return nil, files.refusal
	}
	if slip := files.findSlip(err != nil); slip != nil {
		return nil, slip
	}
	if err != nil {
		return nil, kustomizeFailed(dir, err)
	}
	for _, resource := range built.Resources() {
		object, err := resource.MarshalJSON()
		if err != nil {
			return nil, kustomizeFailed(dir, err)
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func kustomizeFailed(dir string, err error) error {
	return fault.Permanent(ReasonKustomizeFailed,
		"cannot build the Kustomization in %s: %s; run kustomize build there to see it all", dir, withoutObjects(err))
}

// pluginConfig matches the copy of a patch that comes before what is wrong with it.
var pluginConfig = regexp.MustCompile("(?s)trouble configuring builtin \\w+ with config: `.*`: ")

// withoutObjects cuts an error of Kustomize's where it starts to quote an object or a generator's literal.
func withoutObjects(err error) string {
	err = errors.New(pluginConfig.ReplaceAllString(err.Error(), ""))
	message := quotedValue.ReplaceAllString(strings.ReplaceAll(withoutDump(err), mountPoint+"/", ""), "a value")
	for _, start := range []string{" in object ", `{"`} {
		message, _, _ = strings.Cut(message, start)
	}
	if before, _, found := strings.Cut(message, "literal source"); found {
		message = before + "a literal is not KEY=VALUE"
	}
	return message
}

type fileMap struct{ fstest.MapFS }

func (m fileMap) RealPath(name string) (string, error) {
	_, err := m.Stat(name)
	return name, err
}

func (k *Kustomization) apply(chartName string, rendered []document) ([]document, error) {
	clean := func(name string) string { return path.Clean("./" + name) }
	files, dir := fstest.MapFS{}, clean(k.Dir)
	for name, text := range k.Files {
		files[clean(name)] = &fstest.MapFile{Data: []byte(text)}
	}
	name := KustomizationIn(files, dir)
	if files[name] == nil {
		return nil, fault.Permanent(ReasonKustomizeFailed,
			"kustomization.files has no %s; add it, or correct dir", path.Join(dir, "kustomization.yaml"))
	}
	completed, err := withRenderedFirst(files[name].Data)
	if err = yamlslip.Check(files[name].Data, err); err != nil {
		return nil, kustomizeFailed(dir, err)
	}
	files[name].Data = completed
	// Kustomize reads YAML in its own way, in which no is a string. It gets what Kubernetes would.
	var objects [][]byte
	for _, next := range rendered {
		decoded, err := decodeFile(File{next.path, []byte(next.complete())})
		if err != nil {
			return nil, err
		}
		objects = append(objects, decoded...)
	}
	if objects, err = forKustomize(objects); err != nil {
		return nil, err
	}
	input, err := encodeDocuments(objects)
	if err != nil {
		return nil, err
	}
	files[path.Join(dir, renderedFile)] = &fstest.MapFile{Data: input}

	if objects, err = kustomize(func(name string) fileAnswer { return lookUpFile(fileMap{files}, name) }, dir); err != nil {
		return nil, err
	}
	documents := make([]document, len(objects))
	for i, object := range objects {
		text, err := encodeDocuments([][]byte{afterKustomize(object)})
		if err != nil {
			return nil, err
		}
		body := strings.TrimPrefix(string(text), separator+"\n")
		documents[i] = document{path: path.Join(chartName, kustomizeOutput), text: body, rewritten: true}
	}
	return documents, nil
}

func withRenderedFirst(text []byte) ([]byte, error) {
	var kustomization types.Kustomization
	// Kustomize refuses an empty file, but this one is about to get a resource.
	if encoded, err := yaml.YAMLToJSON(text); err != nil || string(encoded) != "null" {
		if err := kustomization.Unmarshal(text); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(kustomization.Resources, func(name string) bool { return path.Clean(name) == renderedFile }) {
		kustomization.Resources = slices.Insert(kustomization.Resources, 0, renderedFile)
	}
	return json.Marshal(kustomization)
}
