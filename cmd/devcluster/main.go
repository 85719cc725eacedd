// Command devcluster runs a local Kubernetes control plane with a simulated node.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"pawl.dev/pawl/internal/devcluster"
	"pawl.dev/pawl/internal/devcluster/tools"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), endingSignals()...)
	err := newRootCommand().ExecuteContext(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		if interrupted && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		printError(err)
		os.Exit(1)
	}
}

func printError(err error) { fmt.Fprintln(os.Stderr, "devcluster:", err) }

// endingSignals stop the cluster, or are passed to the command that runs against it.
func endingSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

func newRootCommand() *cobra.Command {
	options := devcluster.Options{Progress: os.Stderr}
	root := &cobra.Command{
		Use:   "devcluster [--dir DIR] [-- COMMAND [ARG...]]",
		Short: "Run a local Kubernetes control plane with a simulated node",
		Long: `Run a local Kubernetes control plane with a simulated node.

With no command, print the lines that point a shell at the cluster, and run
until interrupted. With one, run it with KUBECONFIG set and with kubectl, helm
and helm3 on PATH, then stop the cluster and exit with the command's code.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q; put -- before a command to run it against the cluster", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, err := devcluster.Start(cmd.Context(), options)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return serve(cmd.Context(), cluster, cmd.OutOrStdout())
			}
			return runThenStop(cmd.Context(), cluster, args)
		},
		DisableFlagsInUseLine: true,
		SilenceErrors:         true,
		SilenceUsage:          true,
		CompletionOptions:     cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.Flags().StringVar(&options.Dir, "dir", "", "keep the kubeconfig and logs in `DIR` instead of a temporary folder")
	root.AddCommand(newToolCommand())
	return root
}

func newToolCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "tool NAME",
		Short:   "Print the path of a pinned tool, fetching it if needed",
		Example: "  devcluster tool kubectl\n  devcluster tool helm3\n  devcluster tool golangci-lint",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := tools.Path(cmd.Context(), tools.Name(args[0]), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), path)
			return err
		},
	}
}

func serve(ctx context.Context, cluster *devcluster.Cluster, out io.Writer) error {
	fmt.Fprintf(out, "export KUBECONFIG=%s\n", shellQuote(cluster.Kubeconfig))
	fmt.Fprintf(out, "export PATH=%s:\"$PATH\"\n", shellQuote(cluster.BinDir))
	select {
	case <-ctx.Done():
	case <-cluster.Failed():
	}
	return cluster.Stop()
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
