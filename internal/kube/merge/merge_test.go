package merge

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"pgregory.net/rapid"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	smd "sigs.k8s.io/structured-merge-diff/v6/merge"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"pawl.dev/pawl/internal/kube/manifest"
)

type oneVersion struct{}

func (oneVersion) Convert(object *typed.TypedValue, _ fieldpath.APIVersion) (*typed.TypedValue, error) {
	return object, nil
}

func (oneVersion) IsMissingVersionError(error) bool { return false }

// drawPod draws a Pod with a granular map, an atomic one, a keyed list and an atomic one. Its variables' names begin with prefix.
func drawPod(t *rapid.T, prefix string) *manifest.Object {
	text := rapid.SampledFrom([]any{"a", "b"})
	texts := rapid.MapOfN(rapid.SampledFrom([]string{"x", "y", "z"}), text, 1, 3).AsAny()
	container, spec, metadata := map[string]any{"name": "main"}, map[string]any{}, map[string]any{"name": "it"}
	maybe := func(into map[string]any, name string, value *rapid.Generator[any]) {
		if rapid.Bool().Draw(t, "has "+name) {
			into[name] = value.Draw(t, name)
		}
	}
	variable := rapid.Custom(func(t *rapid.T) any {
		return map[string]any{"name": fmt.Sprint(prefix, rapid.IntRange(0, 3).Draw(t, "number")), "value": text.Draw(t, "value")}
	})
	maybe(metadata, "labels", texts)
	maybe(spec, "nodeSelector", texts)
	maybe(container, "image", text)
	maybe(container, "args", rapid.SliceOfN(text, 1, 2).AsAny())
	maybe(container, "env", rapid.SliceOfNDistinct(variable, 1, 3, func(item any) any { return item.(entry)["name"] }).AsAny())
	spec["containers"] = []any{container}
	return &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}}
}

// The reference is the API server's own merge, which has the schema.
func TestMergeAgreesWithServerSideApply(t *testing.T) {
	converter, updater := applyconfigurations.NewTypeConverter(scheme.Scheme), &smd.Updater{Converter: oneVersion{}}
	rapid.Check(t, func(t *rapid.T) {
		managers := fieldpath.ManagedFields{}
		live := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Pod"}}
		apply := func(manager string, object *manifest.Object) {
			before, err := converter.ObjectToTyped(live)
			must(t, err)
			config, err := converter.ObjectToTyped(object)
			must(t, err)
			var after *typed.TypedValue
			after, managers, err = updater.Apply(before, config, "v1", managers, manager, true)
			if must(t, err); after != nil {
				live = &manifest.Object{Object: after.AsValue().Unstructured().(map[string]any)}
			}
		}
		apply("helm", drawPod(t, "OURS"))
		apply("other", drawPod(t, "THEIRS"))
		next := drawPod(t, "OURS")
		merged, _ := Merge(next, live, Owners{managers["helm"].Set(), managers["other"].Set()})
		apply("helm", next)
		want, err := converter.ObjectToTyped(live)
		must(t, err)
		got, err := converter.ObjectToTyped(merged)
		must(t, err)
		if comparison, err := want.Compare(got); err != nil || !comparison.IsSame() {
			t.Fatalf("(-server +here):\n%s", cmp.Diff(live.Object, merged.Object))
		}
	})
}

func must(t *rapid.T, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// environmentOf works variables out as the kubelet does.
func environmentOf(variables []entry) map[string]string {
	values := map[string]string{}
	for _, variable := range variables {
		var pairs []string
		for name, value := range values {
			pairs = append(pairs, "$("+name+")", value)
		}
		values[text(variable, "name")] = strings.NewReplacer(pairs...).Replace(text(variable, "value"))
	}
	return values
}

func TestDroppingARepeatedVariableKeepsTheEnvironment(t *testing.T) {
	variable := rapid.Custom(func(t *rapid.T) entry {
		return entry{
			"name":  rapid.SampledFrom([]string{"A", "B", "C"}).Draw(t, "name"),
			"value": rapid.SampledFrom([]string{"1", "2", "$(A)", "$(B)x", "$(A)$(C)"}).Draw(t, "value"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		variables := rapid.SliceOfN(variable, 0, 7).Draw(t, "variables")
		if diff := cmp.Diff(environmentOf(variables), environmentOf(lastOfEachVariable(variables))); diff != "" {
			t.Fatalf("(-declared +sent):\n%s", diff)
		}
	})
}

func TestAnObjectIsPutAsItWasMeant(t *testing.T) {
	for name, c := range map[string]struct{ kind, declared, want string }{
		"a blank key":                {"v1, kind: Pod", "spec: {os: null, volumes: [{csi: null}]}", `{"volumes":[{}]}`},
		"a blank text in a map":      {"v1, kind: Pod", "spec: {nodeSelector: {a: null}}", `{"nodeSelector":{"a":null}}`},
		"a custom resource's null":   {"example.com/v1, kind: Widget", "spec: {a: null}", `{"a":null}`},
		"a Service's empty selector": {"v1, kind: Service", "spec: {selector: {}}", `{}`},
		"a budget's empty selector":  {"policy/v1, kind: PodDisruptionBudget", "spec: {selector: {}}", `{"selector":{}}`},
		"a list that is not of maps": {"v1, kind: Pod", "spec: {imagePullSecrets: [a, a]}", `{"imagePullSecrets":["a","a"]}`},
		"two aliases of one address": {
			"v1, kind: Pod", "spec: {hostAliases: [{ip: a, hostnames: [one]}, {ip: a, hostnames: [two]}]}",
			`{"hostAliases":[{"hostnames":["one","two"],"ip":"a"}]}`,
		},
		"a port twice, and under a name": {
			"v1, kind: Pod",
			"spec: {containers: [{ports: [{containerPort: 1}, {containerPort: 1, protocol: TCP}, {containerPort: 1, name: a}]}]}",
			`{"containers":[{"ports":[{"containerPort":1},{"containerPort":1,"name":"a"}]}]}`,
		},
	} {
		objects, err := manifest.Parse("{apiVersion: "+c.kind+", metadata: {name: it}, "+c.declared+"}", name)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(AsMeant(objects[0], nil, Owners{}).Object["spec"]); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
