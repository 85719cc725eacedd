package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"pawl.dev/pawl/internal/cli/term"
	"pawl.dev/pawl/internal/report"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 5 * time.Second

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // It fails only for a flag that does not exist.
}

// completeNames completes each [KIND/]NAME of a command.
func completeNames(open opener) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return namesIn(cmd.Context(), open, args, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeName is completeNames for a command that takes one.
func completeName(open opener) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeNames(open)(cmd, args, typed)
	}
}

func namesIn(ctx context.Context, open opener, given []string, typed string) (names []cobra.Completion) {
	all, err := open()
	if err != nil {
		return nil
	}
	// Discovery takes no context, so the wait is ended from outside.
	listed := make(chan []report.Declaration, 1)
	go func() {
		found, _ := all.list(ctx) // A shell has no place for an error.
		listed <- found
	}()
	var found []report.Declaration
	select {
	case found = <-listed:
	case <-time.After(completionTimeout):
	}
	uses := map[string]int{}
	for _, declared := range found {
		uses[declared.Object.GetName()]++
	}
	for _, declared := range found {
		s := declared.Summary
		name := report.Reference(s.Kind, s.Name)
		if uses[s.Name] == 1 && strings.HasPrefix(s.Name, typed) {
			name = s.Name
		} else if short := declared.Reporter.Kind().ShortName; short != "" && strings.HasPrefix(typed, short+"/") {
			name = report.Reference(short, s.Name)
		}
		if strings.HasPrefix(name, typed) && !slices.Contains(given, name) {
			names = append(names, cobra.CompletionWithDesc(name, s.Kind+", "+term.Line(string(s.State))))
		}
	}
	return names
}

func (c connection) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	names, _ := c.namespaces(cmd.Context()) // A shell has no place for an error.
	return withPrefix(names, typed), cobra.ShellCompDirectiveNoFileComp
}

func (c connection) namespaces(ctx context.Context) ([]string, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	config.Timeout = completionTimeout
	api, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := api.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}

func (c connection) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	kubeconfig, _ := c.flags.ToRawKubeConfigLoader().RawConfig() // A shell has no place for an error.
	return withPrefix(slices.Sorted(maps.Keys(kubeconfig.Contexts)), typed), cobra.ShellCompDirectiveNoFileComp
}

func withPrefix(names []string, typed string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
}
