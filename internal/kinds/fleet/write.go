package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
)

// errStale means that what a pass has read is out of date.
var errStale = errors.New("the object has changed")

func lostRace(err error) bool {
	return errors.Is(err, errStale) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// sameDeclaration reports whether two reads of an object differ in status at most.
func sameDeclaration(a, b client.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && maps.Equal(a.GetLabels(), b.GetLabels()) &&
		maps.Equal(a.GetAnnotations(), b.GetAnnotations()) && slices.Equal(a.GetFinalizers(), b.GetFinalizers())
}

// swap is a compare-and-swap that a change of status alone does not defeat.
// write gets a copy of the object, and must make its resourceVersion a precondition.
func swap[P client.Object](ctx context.Context, live client.Reader, read P, write func(P) error) error {
	const tries = 5
	err := write(read.DeepCopyObject().(P))
	for try := 1; try < tries && apierrors.IsConflict(err); try++ {
		current := reflect.New(reflect.TypeOf(read).Elem()).Interface().(P)
		if err = live.Get(ctx, client.ObjectKeyFromObject(read), current); err == nil {
			if !sameDeclaration(read, current) {
				return errStale
			}
			err = write(current)
		}
	}
	if apierrors.IsNotFound(err) {
		return errStale
	}
	return err
}

// edit patches an object by swap, and updates read with the result.
// A patch keeps the fields that Fleet's own schemas have and Pawl's types lack.
func edit[P client.Object](ctx context.Context, live client.Client, read P, change func(P)) error {
	return swap(ctx, live, read, func(object P) error {
		before := object.DeepCopyObject().(P)
		change(object)
		err := live.Patch(ctx, object, kinds.LockedMergeFrom(before))
		if err == nil {
			reflect.ValueOf(read).Elem().Set(reflect.ValueOf(object).Elem())
		}
		return err
	})
}

// remove deletes an object by swap. It is no error if the object has gone.
func remove[P client.Object](ctx context.Context, live client.Client, read P) error {
	return swap(ctx, live, read, func(object P) error { return client.IgnoreNotFound(kinds.DeleteAsRead(ctx, live, object)) })
}

// dropFinalizers lets a deleted object go, by swap.
func dropFinalizers[P client.Object](ctx context.Context, live client.Client, read P, names ...string) error {
	return swap(ctx, live, read, func(object P) error { return kinds.DropFinalizers(ctx, live, object, names...) })
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// pointer lets a generic function make an object of its type.
type pointer[T any] interface {
	*T
	client.Object
}

func readOrNil[T any, P pointer[T]](ctx context.Context, from client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	err := from.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}
