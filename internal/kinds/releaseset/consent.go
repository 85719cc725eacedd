package releaseset

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/api/v1alpha1"
)

// consentAnnotation marks a Release whose pawl.dev/delete-data came from the set's, and so goes with it.
const consentAnnotation = "pawl.dev/set-consent"

func consents(annotations map[string]string) bool {
	return annotations[v1alpha1.DeleteDataAnnotation] == "true"
}

func lacksSetsConsent(set *v1alpha1.ReleaseSet, release *v1alpha1.Release) bool {
	return consents(set.Annotations) && !consents(release.Annotations)
}

func hasOutdatedConsent(set *v1alpha1.ReleaseSet, release *v1alpha1.Release) bool {
	return lacksSetsConsent(set, release) || (release.Annotations[consentAnnotation] != "" && !consents(set.Annotations))
}

// findOutdatedConsents returns the Releases that passConsent would change.
// That goes through no waves, since it changes nothing that runs.
func (v *view) findOutdatedConsents() (outdated []*v1alpha1.Release) {
	for _, release := range v.releases {
		if hasOutdatedConsent(v.set, release) {
			outdated = append(outdated, release)
		}
	}
	return outdated
}

// passConsent makes a Release follow the annotation on its set.
func passConsent(set *v1alpha1.ReleaseSet, release *v1alpha1.Release) {
	if dropConsent(release); lacksSetsConsent(set, release) {
		metav1.SetMetaDataAnnotation(&release.ObjectMeta, v1alpha1.DeleteDataAnnotation, "true")
		metav1.SetMetaDataAnnotation(&release.ObjectMeta, consentAnnotation, "true")
	}
}

func dropConsent(release *v1alpha1.Release) {
	if release.Annotations[consentAnnotation] != "" {
		delete(release.Annotations, consentAnnotation)
		delete(release.Annotations, v1alpha1.DeleteDataAnnotation)
	}
}

// settleConsent gives a Release that is about to be deleted the consent that the template has now,
// which no rollout will bring it.
func settleConsent(set *v1alpha1.ReleaseSet, release *v1alpha1.Release) {
	template := &set.Spec.Template
	fromTemplate := slices.Contains(strings.Fields(release.Annotations[keysAnnotation]), v1alpha1.DeleteDataAnnotation)
	if consents(template.Metadata.Annotations) {
		metav1.SetMetaDataAnnotation(&release.ObjectMeta, v1alpha1.DeleteDataAnnotation, "true")
	} else if fromTemplate && !consents(set.Annotations) {
		delete(release.Annotations, v1alpha1.DeleteDataAnnotation)
	}
	// Which overrides apply to a cluster that has left cannot be told, so where they have a say, their last word stands.
	if !slices.ContainsFunc(set.Spec.Overrides, overridesConsent) {
		release.Spec.DeleteData = template.Spec.DeleteData
	}
}

func overridesConsent(override v1alpha1.Override) bool {
	var fields map[string]json.RawMessage
	return override.Spec != nil && json.Unmarshal(override.Spec.Raw, &fields) == nil && fields["deleteData"] != nil
}
