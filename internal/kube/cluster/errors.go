package cluster

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errVanished = errors.New("it was deleted after it was read")

// IsRace reports that an object changed between a read and the write that was based on it.
func IsRace(err error) bool {
	if errors.Is(err, errVanished) || apierrors.IsAlreadyExists(err) {
		return true
	}
	if apierrors.IsConflict(err) {
		return !IsFieldConflict(err)
	}
	aboutUID := func(cause metav1.StatusCause) bool { return cause.Field == "metadata.uid" }
	return apierrors.IsInvalid(err) && slices.ContainsFunc(causesOf(err), aboutUID)
}

// IsFieldConflict reports that another manager owns a field that an unforced apply would change.
func IsFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// IsRejected reports that the API server will never accept the request as it is.
func IsRejected(err error) bool {
	return !IsRace(err) && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsMethodNotSupported(err) ||
		IsFieldConflict(err) || isMalformed(err))
}

// isMalformed recognises the one 500 that is the sender's fault.
func isMalformed(err error) bool {
	return codeOf(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "failed to create typed patch object")
}

// IsObstructed reports that the API server answered but something behind it is
// missing or broken, such as a webhook, a namespace or a CRD. That can pass, but may not.
func IsObstructed(err error) bool {
	return errors.Is(err, ErrUnknownKind) || errors.Is(err, ErrGroupUnavailable) || apierrors.IsNotFound(err) ||
		apierrors.IsForbidden(err) || (codeOf(err) == http.StatusInternalServerError && !isMalformed(err))
}

// IsUnauthorized reports that the account lacks a right, as opposed to a refusal by admission.
func IsUnauthorized(err error) bool {
	return apierrors.IsForbidden(err) &&
		(strings.Contains(err.Error(), "\" cannot ") || strings.Contains(err.Error(), "attempting to grant RBAC permissions"))
}

// IsNamespaceTerminating reports that nothing more can be created in the object's namespace.
func IsNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// The API server has no code for an immutable field, only these wordings.
var immutableWordings = []string{
	"immutable", "updates to statefulset spec for fields other than", "may not change", "cannot change roleRef",
	"updates to parameters are forbidden", "updates to provisioner are forbidden", "updates to reclaimPolicy are forbidden",
	"may not be changed in an update",
}

// ImmutableFields returns the fields whose change the API server refused, or nil for any other error.
func ImmutableFields(err error) []string {
	if !apierrors.IsInvalid(err) || IsRace(err) {
		return nil
	}
	var fields []string
	for _, cause := range causesOf(err) {
		if slices.ContainsFunc(immutableWordings, func(wording string) bool { return strings.Contains(cause.Message, wording) }) {
			fields = append(fields, cause.Field)
		}
	}
	return slices.Compact(fields)
}

func causesOf(err error) []metav1.StatusCause {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}

func codeOf(err error) int32 {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code
	}
	return 0
}

// RefusesDryRun reports whether a webhook with side effects has kept a dry run from being judged.
func RefusesDryRun(err error) bool {
	return apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "does not support dry run")
}
