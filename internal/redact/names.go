package redact

// Names hides the names of a chart's objects in an error, which it wraps. A name may have been made from a secret, and this
// serves work that has not read the records which would tell.
func Names(err error, names ...string) error {
	if err == nil {
		return nil
	}
	var r Redactor
	for _, name := range names {
		r.Add(name)
	}
	return unnamedError{r.Text(err.Error()), err}
}

type unnamedError struct {
	text  string
	cause error
}

func (e unnamedError) Error() string { return e.text }
func (e unnamedError) Unwrap() error { return e.cause }
