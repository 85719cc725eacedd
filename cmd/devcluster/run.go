package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"pawl.dev/pawl/internal/devcluster"
	"pawl.dev/pawl/internal/devcluster/child"
)

// exitCode is the outcome of a command that has already explained its failure.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// The codes that a shell would give.
const (
	exitCannotRun  exitCode = 126
	exitNotFound   exitCode = 127
	exitSignalBase exitCode = 128
)

func runThenStop(ctx context.Context, cluster *devcluster.Cluster, args []string) error {
	runErr := run(ctx, cluster, args)
	stopErr := cluster.Stop()
	if runErr == nil {
		return stopErr
	}
	if stopErr != nil {
		printError(stopErr)
	}
	return runErr
}

func run(ctx context.Context, cluster *devcluster.Cluster, args []string) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, endingSignals()...)
	defer signal.Stop(signals)
	if err := errors.Join(ctx.Err(), enterEnvironment(cluster)); err != nil {
		return err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	process, err := child.Start(cmd)
	if err != nil {
		printError(err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exitNotFound
		}
		return exitCannotRun
	}
	for clusterFailed := cluster.Failed(); ; {
		select {
		case received := <-signals:
			if !sentByTerminal(received) {
				_ = process.Signal(received) // It may have just ended.
			}
		case <-clusterFailed:
			clusterFailed = nil
			_ = process.Signal(syscall.SIGTERM)
		case <-process.Done():
			return outcome(process.Wait())
		}
	}
}

// sentByTerminal reports whether a signal is taken for a key press, which the
// command has had too. Many programs skip their clean-up on a second one.
func sentByTerminal(received os.Signal) bool {
	if received != syscall.SIGINT && received != syscall.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == syscall.Getpgrp()
}

// enterEnvironment changes this process's own environment, because that is
// where exec looks for the command.
func enterEnvironment(cluster *devcluster.Cluster) error {
	var errs []error
	for _, entry := range os.Environ() {
		// HELM_KUBEAPISERVER and its like would outrank KUBECONFIG.
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HELM_KUBE") {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	return errors.Join(append(errs,
		os.Setenv("KUBECONFIG", cluster.Kubeconfig),
		os.Setenv("KUBECACHEDIR", filepath.Join(filepath.Dir(cluster.BinDir), "client-cache")),
		os.Setenv("PATH", cluster.BinDir+string(os.PathListSeparator)+os.Getenv("PATH")),
	)...)
}

func outcome(waitErr error) error {
	exit, ok := errors.AsType[*exec.ExitError](waitErr)
	if !ok {
		return waitErr
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return exitSignalBase + exitCode(status.Signal())
	}
	return exitCode(exit.ExitCode())
}
