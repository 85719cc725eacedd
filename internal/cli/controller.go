package cli

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/controller"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/release/engine"
)

// controllerQuiet outlasts the pauses between the requests of one pass.
const controllerQuiet = 250 * time.Millisecond

func newControllerCommand(cluster connection) *cobra.Command {
	var options controller.Options
	var shard string
	var compat []string
	var compatOptions apis.Options
	var logFlags logOptions
	renderMemory := resource.QuantityValue{Quantity: *resource.NewQuantity(render.DefaultMemoryBytes, resource.BinarySI)}
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Keep the cluster's Releases as they are declared",
		Long: "Keep the cluster's Releases as they are declared.\n\n" +
			"It runs inside a cluster or outside one, and needs only the CRDs. It is safe to stop at any moment.",
		Example: "  pawl controller --kubeconfig ~/.kube/config --leader-elect=false",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Shard, err = labels.Parse(shard); err != nil {
				return fmt.Errorf("--shard-selector is not a label selector: %w", err)
			}
			options.Render.MemoryBytes = renderMemory.Value()
			if min(options.Workers, options.Render.Workers) <= 0 || min(options.Render.Timeout, options.ForeignTimeout) <= 0 ||
				options.Render.MemoryBytes <= 0 {
				return errors.New("--workers, --foreign-pending-timeout and the --render flags must be above zero")
			}
			config, err := cluster.config()
			if err != nil {
				return err
			}
			if compatOptions.K0sConfig != "" && !slices.Contains(compat, "k0s") {
				return errors.New("--k0s-config needs --compat=k0s")
			}
			compatOptions.Connection = config
			if options.APIs, err = apis.Select(compat, compatOptions); err != nil {
				return err
			}
			given := options.Trust.Namespaces
			for _, api := range options.APIs {
				options.Trust.Namespaces = append(options.Trust.Namespaces, api.Trusted...)
				options.Trust.Outbound = append(options.Trust.Outbound, api.Outbound...)
			}
			isGiven := func(name string) bool { return slices.Contains(given, name) }
			options.Trust.ForFleet = slices.DeleteFunc(slices.Clone(options.Trust.Outbound), isGiven)
			if options.ProfileAddress == "0" {
				runtime.MemProfileRate = 0 // Its table takes 2 MiB.
			}
			go budget.TendHeap(cmd.Context(), controllerQuiet)
			log := logFlags.start(cmd.ErrOrStderr())
			config.Wrap(log.Outage.Observe)
			options.Log = log.Pawl
			if err = controller.Run(cmd.Context(), config, options); err != nil && logFlags.format == jsonLog {
				log.Pawl.Error("Stopped", "error", err.Error()) // As text, so that no outage hides it.
				return exitWith(ExitError)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&options.Trust.Namespaces, "trusted-namespaces", kinds.DefaultTrusted(),
		"namespaces whose declarations act with the controller's rights")
	flags.StringSliceVar(&compat, "compat", nil,
		"also serve the Helm APIs of these distributions: "+strings.Join(apis.Names(), ", "))
	flags.BoolVar(&compatOptions.Confined, "compat-confined", false,
		"apply --trusted-namespaces to those APIs too, instead of giving all their charts the controller's rights")
	flags.StringVar(&compatOptions.K0sConfig, "k0s-config", "",
		"watch this k0s configuration `file` for spec.extensions.helm, instead of the ClusterConfig object")
	compatOptions.Fleet.AddFlags(flags)
	compatOptions.Flux.AddFlags(flags)
	flags.StringVar(&shard, "shard-selector", "", "serve only the declarations that match this label `selector`")
	flags.IntVar(&options.Workers, "workers", controller.DefaultWorkers,
		"releases to work on at once; one that is waiting takes no worker")
	flags.DurationVar(&options.ForeignTimeout, "foreign-pending-timeout", engine.DefaultForeignTimeout,
		"how long someone else's pending revision may go without a write before it is marked as failed")
	flags.DurationVar(&options.RenameWindow, "rename-window", engine.DefaultRenameWindow,
		"how long a deleted declaration waits for another of the same release before it uninstalls")
	flags.IntVar(&options.Render.Workers, "render-workers", render.DefaultWorkers, "processes that render charts")
	flags.DurationVar(&options.Render.Timeout, "render-timeout", render.DefaultTimeout, "longest time for one render")
	flags.Var(&renderMemory, "render-memory", "most memory for one render process")
	flags.BoolVar(&options.LeaderElect, "leader-elect", true, "work only while holding the shard's lease")
	flags.StringVar(&options.LeaseNamespace, "leader-election-namespace", "kube-system", "`namespace` of the lease")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", "127.0.0.1:8080", "`address` of /metrics, or 0 for none")
	flags.StringVar(&options.ProbeAddress, "health-probe-bind-address", "127.0.0.1:8081",
		"`address` of /healthz and /readyz, or 0 for none")
	flags.StringVar(&options.WebhookAddress, "webhook-bind-address", "0",
		"`address` for signed webhooks from Git hosts, or 0 for none")
	flags.StringVar(&options.ProfileAddress, "pprof-bind-address", "0",
		"`address` of /debug/pprof, or 0 for none; it has no authentication, so keep it on loopback")
	logFlags.addFlags(flags)
	return cmd
}
