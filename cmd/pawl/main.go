// Command pawl keeps Helm releases as they are declared, and runs each operation once.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/cli"
)

func main() {
	render.ServeIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(int(cli.Run(ctx, os.Args)))
}
