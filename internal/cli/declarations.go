package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/controller"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/report/inspect"
)

// declarations finds the objects of every kind that Pawl can serve.
type declarations struct {
	api   client.WithWatch
	kinds []kinds.Reporter
	scope client.ListOptions
}

type declaration struct {
	kind   kinds.Reporter
	object client.Object
}

type identity struct{ kind, namespace, name string }

func (d declaration) summary() kinds.Summary { return kinds.Summarize(d.kind, d.object) }

func (d declaration) identity() identity {
	return identity{d.kind.Kind().Kind, d.object.GetNamespace(), d.object.GetName()}
}

func (c connection) declarations() (*declarations, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // The default would make a command about many objects take minutes.
	found, all := &declarations{}, apis.All()
	if found.scope.Namespace, err = c.namespace(); err != nil {
		return nil, err
	}
	for _, api := range all {
		found.kinds = append(found.kinds, api.FrontEnd)
	}
	scheme, err := apis.Scheme(all, fleetv1.AddToScheme)
	if err == nil {
		found.api, err = client.NewWithWatch(config, client.Options{Scheme: scheme, FieldOwner: "pawl-cli"})
	}
	return found, err
}

// declarationsAndGenerators also finds ReleaseSets and GitRepos.
func (c connection) declarationsAndGenerators() (*declarations, error) {
	found, err := c.declarations()
	if err != nil {
		return nil, err
	}
	found.kinds = append(found.kinds, inspect.Generators()...)
	return found, nil
}

func (c connection) inspector() (*inspect.Inspector, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	return inspect.New(config)
}

// narrow limits the search to a NAME or a KIND/NAME.
func (d *declarations) narrow(reference string) error {
	name := reference
	if kind, rest, hasKind := strings.Cut(reference, "/"); hasKind {
		var kinds []string
		for _, known := range d.kinds {
			kinds = append(kinds, strings.ToLower(known.Kind().Kind))
		}
		i := slices.Index(kinds, strings.TrimSuffix(strings.ToLower(kind), "s"))
		if i < 0 {
			return exitf(ExitUsage, "this command takes no kind %q; use one of: %s, and give a namespace with -n", kind, strings.Join(kinds, ", "))
		}
		name, d.kinds = rest, d.kinds[i:i+1]
	}
	d.scope.FieldSelector = fields.OneTermEqualSelector("metadata.name", name)
	return nil
}

// list reads the declarations in scope. From then on it leaves out the kinds
// that the cluster lacks or the user may not read, unless that is all of them.
func (d *declarations) list(ctx context.Context) ([]declaration, error) {
	var found []declaration
	var readable []kinds.Reporter
	obstacle := controller.ErrNoCRDs
	for _, kind := range d.kinds {
		list := kind.Kind().NewList()
		switch err := d.api.List(ctx, list, &d.scope); {
		case apierrors.IsForbidden(err):
			obstacle = err
		case meta.IsNoMatchError(err):
		case err != nil:
			return nil, err
		default:
			readable = append(readable, kind)
			_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only if this function does.
				found = append(found, declaration{kind, item.(client.Object)})
				return nil
			})
		}
	}
	if d.kinds = readable; len(readable) == 0 {
		return nil, obstacle
	}
	return found, nil
}

// named returns the object with a NAME or a KIND/NAME, in a list that is empty if there is none.
func (d *declarations) named(ctx context.Context, reference string) ([]declaration, error) {
	narrowed := *d
	if err := narrowed.narrow(reference); err != nil {
		return nil, err
	}
	found, err := narrowed.list(ctx)
	if len(found) > 1 {
		var choices []string
		for _, declared := range found {
			choices = append(choices, inspect.Reference(declared.kind.Kind().Kind, reference))
		}
		return nil, fmt.Errorf("objects of several kinds are named %q; say which: %s", reference, strings.Join(choices, " or "))
	}
	return found, err
}

// find is named for an object that must exist.
func (d *declarations) find(ctx context.Context, reference string) (declaration, error) {
	found, err := d.named(ctx, reference)
	switch {
	case err != nil:
		return declaration{}, err
	case len(found) == 0:
		return declaration{}, fmt.Errorf("there is nothing named %q in namespace %s; list what there is with: pawl get -A", reference, d.scope.Namespace)
	}
	return found[0], nil
}

// one is find for a search that has no generators.
func (d *declarations) one(ctx context.Context, reference string) (kinds.FrontEnd, client.Object, error) {
	found, err := d.find(ctx, reference)
	if err != nil {
		return nil, nil, err
	}
	return found.kind.(kinds.FrontEnd), found.object, nil
}

// selection is the flags that choose many declarations.
type selection struct {
	everywhere bool
	selector   string
}

func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.everywhere, "all-namespaces", "A", false, "look in every namespace")
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "take only those that match a label `selector`")
}

// open checks the flags before it connects, and limits the search by them.
func (s *selection) open(connect func() (*declarations, error), hasNames bool) (*declarations, error) {
	if hasNames && s.everywhere {
		return nil, exitf(ExitUsage, "a NAME is looked up in one namespace; use -n instead of -A")
	}
	selector, err := labels.Parse(s.selector)
	if err != nil {
		return nil, exitf(ExitUsage, "--selector is not a label selector: %w", err)
	}
	all, err := connect()
	if err != nil {
		return nil, err
	}
	if all.scope.LabelSelector = selector; s.everywhere {
		all.scope.Namespace = ""
	}
	return all, nil
}
