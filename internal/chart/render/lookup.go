package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/remedy"
)

func (q lookupQuery) String() string {
	object := path.Join(q.Namespace, cmp.Or(q.Name, "*"))
	return shorten(fmt.Sprintf("%s %s %s", q.APIVersion, q.Kind, object))
}

// lookupServer answers the lookups of one render, and loads its schemas, in the parent.
type lookupServer struct {
	find         LookupFunc
	schemas      SchemaFunc
	calls, bytes int
	spent        time.Duration
	// err is why a lookup failed, and so why the render did.
	err error
}

func (s *lookupServer) serve(ctx context.Context, asked message) lookupAnswer {
	var object []byte
	var err error
	start := time.Now()
	switch s.calls++; {
	case s.calls > MaxLookups:
		err = fault.Permanent(ReasonLimitExceeded,
			"the chart makes more than %d different lookups; list a kind once instead of looking up each object", MaxLookups)
	case asked.Lookup != nil:
		object, err = s.fetch(ctx, *asked.Lookup)
	default:
		object, err = s.loadSchema(ctx, asked.Schema)
	}
	s.err, s.spent = cmp.Or(err, s.err), s.spent+time.Since(start)
	return lookupAnswer{Object: object, Failed: err != nil}
}

func (s *lookupServer) loadSchema(ctx context.Context, address string) ([]byte, error) {
	if s.schemas == nil {
		return nil, fault.Permanent(ReasonChartInvalid,
			"a values.schema.json refers to %s, and none may be loaded here; %s", shorten(address), remedy.SkipSchema)
	}
	text, err := s.schemas(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("a values.schema.json refers to another: %w, or %s", err, remedy.SkipSchema)
	}
	if s.bytes += len(text); s.bytes > MaxLookupBytes {
		return nil, fault.Permanent(ReasonLimitExceeded,
			"the chart's schemas refer to more than %s; %s", fault.Bytes(MaxLookupBytes), remedy.SkipSchema)
	}
	return encoding.Marshal(text)
}

func (s *lookupServer) fetch(ctx context.Context, query lookupQuery) (_ []byte, err error) {
	var object map[string]any
	if s.find != nil {
		if object, err = s.find(ctx, query.APIVersion, query.Kind, query.Namespace, query.Name); err != nil {
			return nil, lookupFailed(query, err)
		}
	}
	if object == nil {
		object = map[string]any{}
	}
	encoded, err := encoding.Marshal(object)
	if err != nil {
		return nil, lookupFailed(query, err)
	}
	if s.bytes += len(encoded); s.bytes > MaxLookupBytes {
		return nil, fault.Permanent(ReasonLimitExceeded,
			"the chart's lookups return more than %s, the last being %s; narrow them to a namespace or a name",
			fault.Bytes(MaxLookupBytes), query)
	}
	return encoded, nil
}

// lookupFailed keeps the reason and the permanence of err, if it has them.
func lookupFailed(query lookupQuery, err error) error {
	err = fmt.Errorf("the chart's lookup of %s failed: %w", query, err)
	if fault.ReasonOf(err) != "" {
		return err
	}
	return fault.Transient(ReasonLookupFailed, "%w", err)
}

type lookupFunction = func(apiVersion, kind, namespace, name string) (map[string]any, error)

// newLookupFunction returns the template function for one render, in the child.
// A repeated lookup is answered from memory, so a render sees one version of an object.
func newLookupFunction(parent *link) lookupFunction {
	answers := map[lookupQuery]lookupAnswer{}
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		query := lookupQuery{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
		answer, known := answers[query]
		if !known {
			if err := decoding.Unmarshal(parent.ask(message{Lookup: &query}), &answer); err != nil {
				return nil, err
			}
			answers[query] = answer
		}
		if answer.Failed {
			return nil, errors.New("lookup failed")
		}
		// Each call decodes its own copy, since templates can alter maps.
		var object map[string]any
		err := decoding.Unmarshal(answer.Object, &object)
		return object, err
	}
}

// findingOwnCRDs adds the CRDs in crds/ that are still to be written, since helm install renders after it has written them.
func findingOwnCRDs(lookup lookupFunction, chart *chartv2.Chart) lookupFunction {
	own := sync.OnceValue(func() (crds []*manifest.Object) {
		for _, file := range chart.CRDObjects() {
			objects, _ := manifest.Parse(string(file.File.Data), file.Filename) // Whoever writes them tells of that.
			crds = append(crds, manifest.OnlyCRDs(objects)...)
		}
		return crds
	})
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		found, err := lookup(apiVersion, kind, namespace, name)
		if err != nil || apiVersion != manifest.CRD.Group+"/v1" || kind != manifest.CRD.Kind {
			return found, err
		}
		for _, crd := range own() {
			items, isList := found["items"].([]any)
			isSame := func(item *manifest.Object) bool { return item.GetName() == crd.GetName() }
			if len(found) == 0 && name == crd.GetName() {
				return crd.DeepCopy().Object, nil
			} else if isList && !slices.ContainsFunc(manifest.Items(&manifest.Object{Object: found}, "items"), isSame) {
				found["items"] = append(items, crd.DeepCopy().Object)
			}
		}
		return found, nil
	}
}
