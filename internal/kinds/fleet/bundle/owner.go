package bundle

// The kinds that declare bundles.
const (
	KindGitRepo = "GitRepo"
	KindHelmOp  = "HelmOp"
)

// OwnerRef names a GitRepo or a HelmOp within a namespace. The zero value is none.
type OwnerRef struct{ Kind, Name string }

// LabelledOwner returns the owner that the labels of a generated object name.
func LabelledOwner(labels map[string]string) OwnerRef {
	switch {
	case labels[RepoLabel] != "":
		return OwnerRef{KindGitRepo, labels[RepoLabel]}
	case labels[HelmOpLabel] != "":
		return OwnerRef{KindHelmOp, labels[HelmOpLabel]}
	}
	return OwnerRef{}
}

// Label returns the key of the label that holds the owner's name.
func (r OwnerRef) Label() string {
	if r.Kind == KindHelmOp {
		return HelmOpLabel
	}
	return RepoLabel
}

// Labels are those that mark what is generated from the owner.
func (r OwnerRef) Labels() map[string]string { return map[string]string{r.Label(): r.Name} }

func (r OwnerRef) String() string { return r.Kind + " " + r.Name }
