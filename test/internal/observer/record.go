package observer

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	recordPrefix = "sh.helm.release.v1."

	statusDeployed     = "deployed"
	statusFailed       = "failed"
	statusSuperseded   = "superseded"
	statusUninstalling = "uninstalling"
	statusUninstalled  = "uninstalled"
	pendingPrefix      = "pending-"
)

// record is what the observer needs of a Helm release record.
type record struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
	Info    struct {
		Status      string `json:"status"`
		Description string `json:"description"`
	} `json:"info"`
	Config   Values `json:"config"`
	Manifest string `json:"manifest"`
	Hooks    []hook `json:"hooks"`
}

type hook struct {
	Manifest       string   `json:"manifest"`
	Events         []string `json:"events"`
	DeletePolicies []string `json:"delete_policies"`

	object *object
}

func isRecord(live *object) bool {
	return live.GetKind() == kindSecret && strings.HasPrefix(live.GetName(), recordPrefix)
}

// decodeRecord reads a record as Helm does, and checks the fields by which Helm finds it.
func decodeRecord(secret *object) (record, error) {
	data := []byte(text(secret, "data", "release"))
	for range 2 { // The API server's encoding, then Helm's.
		var err error
		if data, err = base64.StdEncoding.AppendDecode(nil, data); err != nil {
			return record{}, err
		}
	}
	plain, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return record{}, err
	}
	var decoded record
	if err := json.NewDecoder(plain).Decode(&decoded); err != nil {
		return record{}, err
	}
	labels := secret.GetLabels()
	outside := []string{
		secret.GetName(), text(secret, "type"), labels["owner"], labels["name"], labels["version"], labels["status"],
	}
	inside := []string{
		fmt.Sprintf("%s%s.v%d", recordPrefix, decoded.Name, decoded.Version), "helm.sh/release.v1", "helm",
		decoded.Name, fmt.Sprint(decoded.Version), decoded.Info.Status,
	}
	if !slices.Equal(outside, inside) {
		return record{}, fmt.Errorf("its name, type and labels are %q, and its body calls for %q", outside, inside)
	}
	return decoded, nil
}

func (r record) sameRender(other record) bool {
	return r.Config == other.Config && r.Manifest == other.Manifest &&
		slices.EqualFunc(r.Hooks, other.Hooks, func(a, b hook) bool { return a.Manifest == b.Manifest })
}

func parseManifest(manifest string) ([]*object, error) {
	var objects []*object
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(document) == 0 || string(document) == "null" {
			continue
		}
		parsed := &object{}
		if err := parsed.UnmarshalJSON(document); err != nil {
			return nil, err
		}
		objects = append(objects, parsed)
	}
}

func text(from *object, path ...string) string {
	value, _, _ := unstructured.NestedString(from.Object, path...)
	return value
}

func field(from *object, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(from.Object, path...)
	return value
}

// nameOf identifies an object within a subject.
func nameOf(of *object) string { return of.GetKind() + " " + of.GetName() }

func runsPods(of *object) bool { return of.GetKind() == kindJob || of.GetKind() == kindPod }
