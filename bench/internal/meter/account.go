package meter

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The API server counts requests by FlowSchema. These match only the account, and
// so count its requests with no proxy in their way.
const (
	leaseSchema = "measured-leases"
	writeSchema = "measured-writes"
	readSchema  = "measured-reads"
)

// NewAccount creates the service account whose requests are counted, with every right, and returns its token.
func NewAccount(ctx context.Context, api client.Client, namespace string) (string, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "measured"}}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: account.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account.Name}},
	}
	all := []string{"*"}
	reads := flowSchema(account, readSchema, 12, all, all)
	reads.Spec.Rules[0].NonResourceRules = []flowcontrolv1.NonResourcePolicyRule{{Verbs: all, NonResourceURLs: all}}
	for _, object := range []client.Object{
		account, binding,
		flowSchema(account, leaseSchema, 10, all, []string{"leases"}),
		flowSchema(account, writeSchema, 11, []string{"create", "update", "patch", "delete", "deletecollection"}, all),
		reads,
	} {
		if err := api.Create(ctx, object); err != nil {
			return "", err
		}
	}
	// The API server writes a condition once it uses a schema.
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := api.Get(ctx, client.ObjectKeyFromObject(reads), reads)
		return len(reads.Status.Conditions) > 0, err
	})
	if err != nil {
		return "", fmt.Errorf("wait for the FlowSchemas that count requests: %w", err)
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(24 * 60 * 60))
	err = api.SubResource("token").Create(ctx, account, request)
	return request.Status.Token, err
}

// flowSchema exempts its requests from queueing, as an administrator's are.
func flowSchema(account client.Object, name string, precedence int32, verbs, resources []string) *flowcontrolv1.FlowSchema {
	return &flowcontrolv1.FlowSchema{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{
			Name: flowcontrolv1.PriorityLevelConfigurationNameExempt,
		},
		MatchingPrecedence: precedence,
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects: []flowcontrolv1.Subject{{
				Kind:           flowcontrolv1.SubjectKindServiceAccount,
				ServiceAccount: &flowcontrolv1.ServiceAccountSubject{Namespace: account.GetNamespace(), Name: account.GetName()},
			}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
				Verbs: verbs, APIGroups: []string{"*"}, Resources: resources, ClusterScope: true, Namespaces: []string{"*"},
			}},
		}},
	}}
}
