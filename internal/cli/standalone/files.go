package standalone

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	serializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/redact"
	"pawl.dev/pawl/internal/yamlslip"
)

const maxFileBytes = 32 << 20

// Files is what a command's -f flags hold.
type Files struct {
	// PassedOver lists the objects that neither declare a release nor hold values.
	PassedOver []manifest.Key

	declarations []*manifest.Object
	configs      map[client.ObjectKey]*helmv1.HelmChartConfig
	supplied     map[manifest.Key]map[string][]byte
}

// Input says what to read.
type Input struct {
	// Paths are files, folders of them, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Namespace is for objects that name none. With OnlyNamespace, none may name another.
	Namespace     string
	OnlyNamespace bool
}

type fileReader struct {
	Input
	Files
	apis    []apis.API
	scheme  *runtime.Scheme
	origins map[manifest.Key]string
}

// ReadFiles reads declarations and checks them as the API server would. It asks nothing of a cluster.
func ReadFiles(input Input) (*Files, error) {
	r := &fileReader{Input: input, apis: apis.All(), origins: map[manifest.Key]string{}}
	r.configs, r.supplied = map[client.ObjectKey]*helmv1.HelmChartConfig{}, map[manifest.Key]map[string][]byte{}
	var err error
	if r.scheme, err = apis.Scheme(r.apis, corev1.AddToScheme); err != nil {
		return nil, err
	}
	for _, path := range input.Paths {
		if err := r.readPath(path); err != nil {
			return nil, err
		}
	}
	if len(r.declarations) == 0 {
		return nil, errors.New("the files hold no Release, HelmRelease, HelmChart or k0s Chart; give one that does")
	}
	return &r.Files, nil
}

func (r *fileReader) readPath(path string) error {
	if path == "-" {
		return r.readDocuments(r.Stdin, "standard input", ".")
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return r.readFile(path)
	}
	for _, entry := range entries {
		if entry.Name() == "Chart.yaml" {
			return fmt.Errorf("%s is a chart; give the file of a Release that names it in spec.chart.path", path)
		}
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			if err := r.readFile(filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *fileReader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.readDocuments(file, path, filepath.Dir(path))
}

func (r *fileReader) readDocuments(from io.Reader, name, folder string) error {
	text, err := readLimited(bom.NewReader(from))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// YAML ends a line at a lone CR too, but the reader would miss a separator there, and so every later document.
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n') // The reader can lose a long last line that has none.
	}
	if err := yamlslip.Check(text, nil); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var content any
		if err == nil {
			if document, err = yaml.YAMLToJSONStrict(document); err == nil {
				err = utiljson.Unmarshal(document, &content)
			}
		}
		if slip, found := errors.AsType[*yamlslip.Slip](yamlslip.Explain(text, err)); found {
			return fmt.Errorf("%s: %w", name, slip)
		}
		origin := fmt.Sprintf("%s, document %d", name, number)
		if err == nil {
			err = r.add(content, origin, folder)
		}
		if err != nil {
			return fmt.Errorf("%s: %s", origin, new(redact.Redactor).Error(err.Error()))
		}
	}
}

func readLimited(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	return data, err
}

func (r *fileReader) add(content any, origin, folder string) error {
	fields, _ := content.(map[string]any)
	object := &manifest.Object{Object: fields}
	switch {
	case content == nil:
		return nil
	case object.GetKind() == "" || object.GetAPIVersion() == "":
		return errors.New("it is not a Kubernetes object; give it an apiVersion and a kind")
	case object.IsList():
		for _, item := range fields["items"].([]any) {
			if err := r.add(item, origin, folder); err != nil {
				return err
			}
		}
		return nil
	}
	if wanted, err := r.wants(object); !wanted {
		r.PassedOver = append(r.PassedOver, manifest.KeyOf(object))
		return err
	}
	delete(fields, "status")
	if err := inlineLocalChart(object, folder); err != nil {
		return err
	}
	typed, err := r.decode(object)
	if err == nil {
		err = r.place(object, origin)
	}
	if err != nil {
		return err
	}
	switch key := manifest.KeyOf(object); typed := typed.(type) {
	case *corev1.Secret:
		r.supplied[key] = entriesOf(typed.Data, typed.StringData)
	case *corev1.ConfigMap:
		r.supplied[key] = entriesOf(typed.BinaryData, typed.Data)
	case *helmv1.HelmChartConfig:
		r.configs[client.ObjectKeyFromObject(object)] = typed
	default:
		r.declarations = append(r.declarations, object)
	}
	return nil
}

// wants refuses what looks like a declaration and cannot be used as one.
func (r *fileReader) wants(object *manifest.Object) (bool, error) {
	kind := object.GroupVersionKind()
	holdsValues := kind.GroupKind() == manifest.Secret || kind.GroupKind() == manifest.ConfigMap
	if holdsValues || kind == helmv1.GroupVersion.WithKind("HelmChartConfig") {
		return true, nil
	}
	if kind.Kind == "ReleaseSet" || kind.Kind == "GitRepo" || kind.Kind == "HelmOp" {
		return false, fmt.Errorf(
			"a %s needs a controller to write its Releases; apply it with kubectl, and preview those with pawl diff NAME",
			kind.Kind)
	}
	for _, api := range r.apis {
		switch served := api.FrontEnd.Kind(); {
		case served.GroupVersionKind == kind:
			return true, nil
		case served.Group == kind.Group && !r.scheme.Recognizes(kind):
			return false, fmt.Errorf("there is no kind %s in %s; write kind: %s and apiVersion: %s",
				kind.Kind, kind.GroupVersion(), served.Kind, served.GroupVersion())
		}
	}
	return false, nil
}

func (r *fileReader) decode(object *manifest.Object) (runtime.Object, error) {
	if err := validate(object); err != nil {
		return nil, err
	}
	text, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	options := serializer.SerializerOptions{Strict: true}
	strict := serializer.NewSerializerWithOptions(serializer.DefaultMetaFactory, r.scheme, r.scheme, options)
	typed, _, err := strict.Decode(text, nil, nil)
	if err != nil {
		return nil, err
	}
	return typed, checkRules(typed)
}

func (r *fileReader) place(object *manifest.Object, origin string) error {
	if named := object.GetNamespace(); named == "" {
		object.SetNamespace(r.Namespace)
	} else if r.OnlyNamespace && named != r.Namespace {
		return fmt.Errorf("%s is not in namespace %s; leave out --namespace, or the object's own",
			manifest.KeyOf(object), r.Namespace)
	}
	key := manifest.KeyOf(object)
	if first, repeated := r.origins[key]; repeated {
		return fmt.Errorf("%s is also in %s; remove one", key, first)
	}
	r.origins[key] = origin
	return nil
}

func entriesOf(binary map[string][]byte, texts map[string]string) map[string][]byte {
	entries := map[string][]byte{}
	maps.Copy(entries, binary)
	for name, text := range texts {
		entries[name] = []byte(text)
	}
	return entries
}
