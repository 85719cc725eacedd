// Command pawl-store serves the etcd API that Kubernetes uses from SQLite, PostgreSQL or MySQL.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"pawl.dev/pawl/internal/store/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Environ(), os.Stdout, os.Stderr))
}
