package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage/etcd3"
	suite "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value"
)

// valuePrefix stands in for encryption at rest.
const valuePrefix = "sealed:"

var errBroken = errors.New("broken on purpose")

// transformer forwards to a target that tests can replace, since the storage
// layer keeps the one it is given in a private field.
type transformer struct {
	base   *suite.PrefixTransformer
	target atomic.Pointer[value.Transformer]
	broken atomic.Bool
}

func newTransformer() *transformer {
	tr := &transformer{base: suite.NewPrefixTransformer([]byte(valuePrefix), false)}
	tr.replace(tr.base)
	return tr
}

func (tr *transformer) current() value.Transformer { return *tr.target.Load() }

func (tr *transformer) replace(target value.Transformer) (undo func()) {
	previous := tr.target.Swap(&target)
	return func() { tr.target.Store(previous) }
}

func (tr *transformer) TransformFromStorage(ctx context.Context, data []byte, authenticated value.Context) ([]byte, bool, error) {
	if tr.broken.Load() {
		return nil, false, errBroken
	}
	return tr.current().TransformFromStorage(ctx, data, authenticated)
}

func (tr *transformer) TransformToStorage(ctx context.Context, data []byte, authenticated value.Context) ([]byte, error) {
	return tr.current().TransformToStorage(ctx, data, authenticated)
}

func (tr *transformer) UpdateTransformer(modify suite.TransformerModifier) (undo func()) {
	return tr.replace(modify(tr.current()))
}

// UpdatePrefixTransformer hands out a fresh transformer, because modifiers write to it.
func (tr *transformer) UpdatePrefixTransformer(modify suite.PrefixTransformerModifier) (undo func()) {
	return tr.replace(modify(suite.NewPrefixTransformer([]byte(valuePrefix), false)))
}

// breakableCodec fails to decode while it is broken.
type breakableCodec struct {
	runtime.Codec
	broken atomic.Bool
}

func (c *breakableCodec) Decode(
	data []byte, kind *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	if c.broken.Load() {
		return nil, nil, errBroken
	}
	return c.Codec.Decode(data, kind, into)
}

func (f *fixture) breakCodec(broken bool) { f.codec.broken.Store(broken) }

func (tr *transformer) breakTransformer(broken bool) { tr.broken.Store(broken) }

// corruptObjectError has the storage layer make an error of its private type for unreadable objects.
func corruptObjectError(t *testing.T) error {
	failing := newTransformer()
	failing.broken.Store(true)
	handling := etcd3.WithCorruptObjErrorHandlingTransformer(failing)
	_, _, err := handling.TransformFromStorage(t.Context(), nil, value.DefaultContext{})
	return err
}
