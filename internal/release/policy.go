package release

import (
	"time"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/release/records"
)

// Policy is how an operation is carried out, and what follows its failure.
type Policy struct {
	Options records.Options
	// KeepClientSide sets Options.ClientSide if the head was applied client-side.
	KeepClientSide       bool
	CRDs                 v1alpha1.CRDPolicy
	SkipSchemaValidation bool
	// UpdatesOwnCRDs has CRDsCreate update those that are the release's own, unless the operation is client-side.
	UpdatesOwnCRDs bool

	// Retries is how many tries follow a failed one, or Unlimited.
	Retries int
	// RetryInterval, if set, is the time between them. Otherwise that grows.
	RetryInterval     time.Duration
	RollbackOnFailure bool
	// KeepLastFailure leaves out the rollback after the last try.
	KeepLastFailure bool
}

// Unlimited is a number of Retries.
const Unlimited = -1

// AllowsTry reports whether there may be a try with that number, counted from 1.
func (p Policy) AllowsTry(try int) bool { return p.Retries == Unlimited || try <= p.Retries+1 }

// PolicyFor returns the policy for one kind of operation.
func (s *Spec) PolicyFor(verb records.Verb) Policy {
	if own, differs := s.PolicyByVerb[verb]; differs {
		return own
	}
	return s.Policy
}
