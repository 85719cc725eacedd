package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/report"
)

// format is the value of an --output flag. The zero format is for people.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "json|yaml" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = format(value)
	return nil
}

// addFlag gives a command its -o flag.
func (f *format) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print for programs")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) print(out io.Writer, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if text = append(text, '\n'); err == nil && *f == "yaml" {
		text, err = yaml.JSONToYAML(text)
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// printOr prints a value for programs, or else a line for people.
func (f *format) printOr(cmd *cobra.Command, value any, line string) error {
	if *f != "" {
		return f.print(cmd.OutOrStdout(), value)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), line)
	return err
}

// itemList is how programs get a list, so that fields can join it later.
type itemList[T any] struct {
	Items []T `json:"items"`
}

func listOf[T any](items []T) itemList[T] { return itemList[T]{append([]T{}, items...)} }

func stateColor(state kinds.State) term.Color {
	switch state {
	case kinds.StateReady:
		return term.Green
	case kinds.StateStalled, kinds.StateRetrying:
		return term.Red
	case kinds.StateProgressing, kinds.StatePending:
		return term.Yellow
	}
	return term.Dim
}

// shortName leaves out the most common kind.
func shortName(s kinds.Summary) string {
	return strings.TrimPrefix(report.Reference(s.Kind, s.Name), "release/")
}

// fullName is how a sentence names an object.
func fullName(s kinds.Summary) string { return s.Kind + " " + s.Namespace + "/" + s.Name }

func chartName(name, version string) string { return cmp.Or(term.Line(name+" "+version), "-") }

// age takes a time that is ahead of the user's clock for now.
func age(since time.Time) string { return duration.HumanDuration(max(time.Since(since), 0)) }

// change tells programs what a command did to a declaration.
type change struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Changed is false if there was nothing to do.
	Changed bool `json:"changed"`
}

func changeOf(s kinds.Summary, changed bool) change {
	return change{s.Kind, s.Namespace, s.Name, changed}
}

// maxNamed is a limit for someOf that suits a sentence.
const maxNamed = 5

// someOf joins the first names, and counts the rest.
func someOf(names []string, limit int) string {
	if len(names) > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
	}
	return strings.Join(names, ", ")
}
