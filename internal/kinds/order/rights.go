package order

import (
	"cmp"
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/remedy"
)

// right is a verb on declarations of a Turn's kind.
type right struct{ verb, subresource, namespace, name string }

type question struct {
	account cluster.Account
	right
}

// refusal returns "" if a declaration has a right, and otherwise how to grant it. It needs none in its own namespace.
func (t *Turn) refusal(ctx context.Context, declared client.Object, needed right) (string, error) {
	if needed.namespace == declared.GetNamespace() {
		return "", nil
	}
	intent, err := kinds.IntentOf(ctx, t.Front, t.Cached, declared, t.Trust)
	if err != nil || intent.Trusted {
		return "", err
	}
	// One that is trusted only with its own Secrets has no account, and here it is a tenant like any other.
	asked := question{cmp.Or(intent.Account, kinds.Trust{}.DefaultAccount(declared.GetNamespace(), false)), needed}
	allowed, known := t.answers[asked]
	if !known {
		if allowed, err = t.ask(ctx, asked); err != nil {
			return "", err
		}
		if t.answers == nil {
			t.answers = map[question]bool{}
		}
		t.answers[asked] = allowed
	}
	if allowed {
		return "", nil
	}
	return fmt.Sprintf("service account %s may not %s %s in namespace %s; grant it that with a RoleBinding there, or %s",
		asked.account, needed.verb, intent.Resource, needed.namespace, remedy.OtherAccount), nil
}

func (t *Turn) ask(ctx context.Context, asked question) (bool, error) {
	tenant, err := t.Cluster.As(asked.account)
	if err != nil {
		return false, err
	}
	return tenant.May(ctx, t.Front.Kind().GroupVersionKind, authorizationv1.ResourceAttributes{
		Verb: asked.verb, Subresource: asked.subresource, Namespace: asked.namespace, Name: asked.name,
	})
}
