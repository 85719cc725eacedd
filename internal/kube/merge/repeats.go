package merge

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/kube/manifest"
)

const defaultProtocol = "TCP"

// dropRepeats gives each entry in the lists of a pod a key of its own, where that keeps their meaning.
// Kubernetes allows repeated and missing keys there, but server-side apply does not.
func dropRepeats(object *manifest.Object) {
	if kind := manifest.KindOf(object); kind.Group == "" && kind.Kind == "ServiceAccount" {
		rewrite(object, "secrets", namedOnce)
	}
	spec := manifest.PodSpec(object)
	if spec == nil {
		return
	}
	rewrite(spec, "imagePullSecrets", namedOnce)
	rewrite(spec, "hostAliases", joinAliases)
	for _, container := range slices.Concat(manifest.Items(spec, "initContainers"), manifest.Items(spec, "containers")) {
		rewrite(container, "env", lastOfEachVariable)
		rewrite(container, "ports", distinctPorts)
	}
}

type entry = map[string]any

// rewrite changes a list of maps, and leaves anything else for the API server to refuse.
func rewrite(parent *manifest.Object, name string, change func([]entry) []entry) {
	list, _ := parent.Object[name].([]any)
	var entries []entry
	for _, item := range list {
		if fields, isMap := item.(entry); isMap {
			entries = append(entries, fields)
		} else if item != nil {
			return
		}
	}
	if len(list) > 0 {
		list = list[:0]
		for _, fields := range change(entries) {
			list = append(list, fields)
		}
		parent.Object[name] = list
	}
}

func text(fields entry, name string) string {
	text, _ := fields[name].(string)
	return text
}

func namedOnce(references []entry) (kept []entry) {
	for _, reference := range references {
		isSame := func(other entry) bool { return reflect.DeepEqual(other["name"], reference["name"]) }
		if !isEmpty("name", reference["name"]) && !slices.ContainsFunc(kept, isSame) {
			kept = append(kept, reference)
		}
	}
	return kept
}

func joinAliases(aliases []entry) (kept []entry) {
	for _, alias := range aliases {
		i := slices.IndexFunc(kept, func(other entry) bool { return text(other, "ip") == text(alias, "ip") })
		if i < 0 {
			kept = append(kept, alias)
			continue
		}
		earlier, _ := kept[i]["hostnames"].([]any)
		later, _ := alias["hostnames"].([]any)
		kept[i]["hostnames"] = slices.Concat(earlier, later)
	}
	return kept
}

// distinctPorts keeps one port under two names, since a Service or a probe may use either.
func distinctPorts(ports []entry) (kept []entry) {
	withProtocol := func(port entry) entry {
		port = maps.Clone(port)
		port["protocol"] = cmp.Or(text(port, "protocol"), defaultProtocol)
		return port
	}
	for _, port := range ports {
		if !slices.ContainsFunc(kept, func(other entry) bool { return reflect.DeepEqual(withProtocol(other), withProtocol(port)) }) {
			kept = append(kept, port)
		}
	}
	return kept
}

// lastOfEachVariable leaves the entry that a container would get, in the place of the first. A value may refer to
// the entries before it, so one that does stays where it is, and so does an entry whose value another has used.
func lastOfEachVariable(variables []entry) (kept []entry) {
	places := map[string]int{}
	for _, variable := range variables {
		name := text(variable, "name")
		place, repeated := places[name]
		refers := func(other entry) bool { return strings.Contains(text(other, "value"), fmt.Sprintf("$(%s)", name)) }
		switch {
		case !repeated:
		case reflect.DeepEqual(kept[place], variable) && !strings.Contains(text(variable, "value"), "$("):
			continue
		case refers(variable) || slices.ContainsFunc(kept[place+1:], refers):
		case strings.Contains(text(variable, "value"), "$("):
			kept[place] = nil
		default:
			kept[place] = variable
			continue
		}
		places[name], kept = len(kept), append(kept, variable)
	}
	return slices.DeleteFunc(kept, func(variable entry) bool { return variable == nil })
}
