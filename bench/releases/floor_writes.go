package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// leastWrites lists the floor's requests for one operation on the chart of five objects.
func leastWrites(j job, r release) ([]write, error) {
	head, objects, err := render(j.repo, r, j.revision)
	if err != nil {
		return nil, err
	}
	var list writeList
	switch j.verb {
	case install:
		list.record(http.MethodPost, head, common.StatusPendingInstall)
		list.apply(objects)
		list.record(http.MethodPut, head, common.StatusDeployed)
	case upgrade:
		base, _, err := render(j.repo, r, j.revision-1)
		if err != nil {
			return nil, err
		}
		list.record(http.MethodPost, head, common.StatusPendingUpgrade)
		list.apply(objects)
		list.record(http.MethodPut, base, common.StatusSuperseded)
		list.record(http.MethodPut, head, common.StatusDeployed)
	case uninstall:
		list.record(http.MethodPut, head, common.StatusUninstalling)
		for _, object := range objects {
			list.delete(pathOf(object))
		}
		for revision := 1; revision <= j.revision; revision++ {
			list.delete(path.Join(secretsPath(r.namespace), recordName(r.name, revision)))
		}
	}
	return list.writes, list.err
}

// render returns a revision as Helm would store it, and its objects as Helm would apply them.
func render(repo *repository, r release, revision int) (*releasev1.Release, []*unstructured.Unstructured, error) {
	now := time.Now()
	record := &releasev1.Release{
		Name: r.name, Namespace: r.namespace, Version: revision, Chart: repo.chart, ApplyMethod: "ssa",
		Info: &releasev1.Info{FirstDeployed: now, LastDeployed: now},
	}
	if err := json.Unmarshal([]byte(repo.values(revision)), &record.Config); err != nil {
		return nil, nil, err
	}
	options := chartcommon.ReleaseOptions{Name: r.name, Namespace: r.namespace, Revision: revision}
	values, err := chartutil.ToRenderValues(repo.chart, record.Config, options, nil)
	if err != nil {
		return nil, nil, err
	}
	files, err := engine.Render(repo.chart, values)
	if err != nil {
		return nil, nil, err
	}
	ownership := map[string]string{"meta.helm.sh/release-name": r.name, "meta.helm.sh/release-namespace": r.namespace}
	var objects []*unstructured.Unstructured
	for _, name := range slices.Sorted(maps.Keys(files)) {
		record.Manifest += fmt.Sprintf("---\n# Source: %s\n%s\n", name, files[name])
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(files[name]), object); err != nil {
			return nil, nil, err
		}
		object.SetNamespace(r.namespace)
		object.SetAnnotations(ownership)
		objects = append(objects, object)
	}
	return record, objects, nil
}

// writeList collects writes, and the errors of encoding them.
type writeList struct {
	writes []write
	err    error
}

func (l *writeList) apply(objects []*unstructured.Unstructured) {
	for _, object := range objects {
		body, err := object.MarshalJSON()
		l.err = errors.Join(l.err, err)
		target := pathOf(object) + "?fieldManager=helm&force=true"
		l.writes = append(l.writes, write{http.MethodPatch, target, string(types.ApplyPatchType), body})
	}
}

func (l *writeList) delete(path string) {
	l.writes = append(l.writes, write{http.MethodDelete, path, runtime.ContentTypeJSON, nil})
}

func (l *writeList) record(method string, record *releasev1.Release, status common.Status) {
	record.Info.Status = status
	var compressed, body bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	l.err = errors.Join(l.err, json.NewEncoder(compressor).Encode(record), compressor.Close())
	secret := &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: recordName(record.Name, record.Version), Labels: map[string]string{
			"owner": "helm", "name": record.Name, "version": strconv.Itoa(record.Version), "status": string(status),
		}},
		Type: "helm.sh/release.v1",
		Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, compressed.Bytes())},
	}
	l.err = errors.Join(l.err, protobuf.NewSerializer(nil, nil).Encode(secret, &body))
	target := secretsPath(record.Namespace)
	if method == http.MethodPut {
		target = path.Join(target, secret.Name)
	}
	l.writes = append(l.writes, write{method, target, runtime.ContentTypeProtobuf, body.Bytes()})
}

func recordName(release string, revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", release, revision)
}

func secretsPath(namespace string) string { return "/api/v1/namespaces/" + namespace + "/secrets" }

// pathOf knows only kinds with a regular plural, as the chart's are.
func pathOf(object *unstructured.Unstructured) string {
	root := "/apis"
	if object.GroupVersionKind().Group == "" {
		root = "/api"
	}
	plural := strings.ToLower(object.GetKind()) + "s"
	return path.Join(root, object.GetAPIVersion(), "namespaces", object.GetNamespace(), plural, object.GetName())
}
