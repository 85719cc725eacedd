package cluster

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"

	"pawl.dev/pawl/internal/kube/manifest"
)

func TestARefusalIsKnownByItsStageWhateverItQuotes(t *testing.T) {
	forbidden := func(name, why string) error {
		return apierrors.NewForbidden(schema.GroupResource{Group: "apps", Resource: "deployments"}, name, errors.New(why))
	}
	invalid := func(cause *field.Error) error {
		return apierrors.NewInvalid(manifest.Service, "it", field.ErrorList{cause})
	}
	bare := func(code int32, reason metav1.StatusReason, message string) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Reason: reason, Message: message}}
	}
	const noRight = `User "app" cannot create resource "deployments" in API group "apps"`
	mode := field.NewPath("spec", "mode")
	for _, c := range []struct {
		err  error
		want string
	}{
		{forbidden("it", noRight), "unauthorized"},
		{forbidden("", noRight), "unauthorized"},
		{forbidden("it", "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: "+noRight), "denied"},
		{bare(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "policy 'p' with binding 'b' denied request: no"), "denied"},
		{webhookerrors.ToStatusErr("hook", &metav1.Status{Code: http.StatusForbidden, Message: noRight}), "denied"},
		{webhookerrors.ToStatusErr("hook", &metav1.Status{Code: http.StatusConflict}), "denied"},
		{webhookerrors.NewDryRunUnsupportedErr("hook"), ""},
		{forbidden("it", "exceeded quota: q, requested: pods=1"), "quota"},
		{invalid(field.Invalid(mode, 1, "provided port is already allocated")), "taken"},
		{invalid(field.Invalid(mode, "a", "field is immutable")), "invalid immutable"},
		{invalid(field.Invalid(mode, map[string]string{"a": "b"}, "field is immutable")), "invalid immutable"},
		{invalid(field.Invalid(mode, "immutable", "must be a number")), "invalid"},
		{invalid(field.Invalid(mode, []string{"immutable"}, "must be empty")), "invalid"},
		{invalid(field.NotSupported(mode, "a", []string{"IMMUTABLE"})), "invalid"},
		{invalid(field.Invalid(mode, "a", "spec.immutable in body should match '^b'")), "invalid"},
		{bare(http.StatusInternalServerError, "", "etcdserver: request is too large"), "invalid"},
		{bare(http.StatusInternalServerError, "", "etcdserver: request timed out"), ""},
		{bare(http.StatusInternalServerError, "", ".spec.mode: field not declared in schema"), "beyond"},
	} {
		var got []string
		for _, class := range []struct {
			name string
			is   bool
		}{
			{"race", IsRace(c.err)}, {"unauthorized", IsUnauthorized(c.err)}, {"denied", IsDenied(c.err)},
			{"quota", IsOverQuota(c.err)}, {"taken", IsTaken(c.err)}, {"invalid", IsInvalid(c.err)},
			{"immutable", ImmutableFields(c.err) != nil}, {"beyond", isBeyondApply(c.err)},
		} {
			if class.is {
				got = append(got, class.name)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%v: got %q, want %q", c.err, got, c.want)
		}
	}
}
