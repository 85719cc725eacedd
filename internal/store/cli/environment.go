package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const variablePrefix = "KINE_"

// environment holds the KINE_ variables that have a value, by name.
type environment map[string]string

func newEnvironment(environ []string) environment {
	env := environment{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		// A shell that reads a file with CRLF line ends keeps the CR.
		if value = strings.TrimSpace(value); strings.HasPrefix(name, variablePrefix) && value != "" {
			env[name] = value
		}
	}
	return env
}

// variableOf returns the variable that sets a flag. It is empty for --help and --version.
func variableOf(flag *pflag.Flag) string {
	if flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
		return ""
	}
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// apply gives each flag that was not on the command line the value of its variable.
func (e environment) apply(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag)
		if value, set := e[variable]; set && !flag.Changed {
			if err := flag.Value.Set(value); err != nil {
				errs = append(errs, fmt.Errorf("invalid value %q for %s: %w; see pawl-store --help", value, variable, err))
			}
		}
	})
	return errors.Join(errs...)
}

// source returns the flag or variable by which the user set a flag, if they did.
func (e environment) source(flag *pflag.Flag) (name string, set bool) {
	if flag.Changed {
		return "--" + flag.Name, true
	}
	_, set = e[variableOf(flag)]
	return variableOf(flag), set
}

// unknown returns the variables that belong to no flag.
func (e environment) unknown(flags *pflag.FlagSet) []string {
	rest := maps.Clone(e)
	flags.VisitAll(func(flag *pflag.Flag) { delete(rest, variableOf(flag)) })
	return slices.Sorted(maps.Keys(rest))
}
