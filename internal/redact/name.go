package redact

// Name hides the name of a chart's object in an error, which it wraps. The name may have been made from a secret, and this
// serves work that has not read the records which would tell.
func Name(err error, name string) error {
	if err == nil {
		return nil
	}
	var r Redactor
	r.Add(name)
	return unnamedError{r.Text(err.Error()), err}
}

type unnamedError struct {
	text  string
	cause error
}

func (e unnamedError) Error() string { return e.text }
func (e unnamedError) Unwrap() error { return e.cause }
