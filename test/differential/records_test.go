package differential

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	h "pawl.dev/pawl/test/internal/harness"
)

// addRecords decodes without Pawl's or Helm's types, so that a field which either lacks still shows.
func (f facts) addRecords(e *h.Env, records []corev1.Secret) {
	f["history"] = e.Release(releaseName).History()
	var firstDeployed any
	for i, secret := range records {
		path, record := "revision "+secret.Labels["version"], decodeRecord(e, secret)
		f[path+"/type"] = string(secret.Type)
		for name, value := range secret.Labels {
			// Which of these two a record has depends on how often it was written.
			if name != "createdAt" && name != "modifiedAt" {
				f[path+"/labels/"+name] = value
			}
		}
		for name, value := range secret.Annotations {
			f[path+"/annotations/"+name] = value
		}

		info := child(record, "info")
		if i == 0 {
			firstDeployed = info["first_deployed"]
		}
		info["first_deployed_is_inherited"] = info["first_deployed"] == firstDeployed
		blurTimes(info, "first_deployed", "last_deployed", "deleted")
		if description, cause, failed := strings.Cut(info["description"].(string), " failed: "); failed {
			info["description"], info["cause"] = description+" failed", cause
		}

		manifest, _ := record["manifest"].(string)
		record["manifest"], record["manifest_order"] = documents(e, manifest)
		for _, hook := range children(record, "hooks") {
			hook["manifest"], _ = documents(e, hook["manifest"].(string))
			blurTimes(child(hook, "last_run"), "started_at", "completed_at")
		}
		unpackFiles(e, child(record, "chart"))
		f.add(path, record)
	}
}

func decodeRecord(e *h.Env, secret corev1.Secret) (record map[string]any) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	e.Must(err)
	decoder := json.NewDecoder(reader)
	decoder.UseNumber()
	e.Must(decoder.Decode(&record))
	return record
}

var (
	documentStart = regexp.MustCompile(`(?m)^---$`)
	sourceLine    = regexp.MustCompile(`(?m)^# Source: .*$`)
)

// documents keeps each document's exact text, and its fields for when a random value
// makes the text useless. Their order, a line each, is kept apart so that a move is one delta.
func documents(e *h.Env, manifest string) (byName map[string]any, order string) {
	byName = map[string]any{}
	counts := map[string]int{}
	for _, text := range documentStart.Split(manifest, -1) {
		var fields map[string]any
		e.Must(yaml.Unmarshal([]byte(text), &fields))
		kind, _ := fields["kind"].(string)
		origin := kind + " " + strings.TrimPrefix(sourceLine.FindString(text), "# Source: ")
		counts[origin]++
		name := fmt.Sprintf("%s#%d", origin, counts[origin])
		byName[name] = map[string]any{"text": text, "fields": fields}
		order += name + "\n"
	}
	return byName, order
}

// unpackFiles turns the stored chart's lists of encoded files into text by name.
func unpackFiles(e *h.Env, chart map[string]any) {
	for _, list := range []string{"templates", "files"} {
		byName := map[string]any{}
		for _, file := range children(chart, list) {
			encoded, _ := file["data"].(string)
			text, err := base64.StdEncoding.DecodeString(encoded)
			e.Must(err)
			file["data"] = string(text)
			byName[file["name"].(string)] = file
		}
		chart[list] = byName
	}
}

// blurTimes keeps only whether each time is set. Helm 3 writes an unset one as "".
func blurTimes(fields map[string]any, names ...string) {
	for _, name := range names {
		if text, _ := fields[name].(string); text == "" {
			delete(fields, name)
		} else {
			fields[name] = "set"
		}
	}
}

// child returns the map at a path, or nil.
func child(fields map[string]any, path ...string) map[string]any {
	for _, name := range path {
		fields, _ = fields[name].(map[string]any)
	}
	return fields
}

// children returns the maps in a list.
func children(fields map[string]any, name string) []map[string]any {
	list, _ := fields[name].([]any)
	items := make([]map[string]any, len(list))
	for i, item := range list {
		items[i], _ = item.(map[string]any)
	}
	return items
}
