package cli

import (
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"pawl.dev/pawl/internal/install"
	"pawl.dev/pawl/internal/kinds/apis"
	"pawl.dev/pawl/internal/version"
)

// ownFlags are those that do not go to the controller.
var ownFlags = []string{"crds-only", "image", "bootstrap", "api-server"}

func newManifestsCommand() *cobra.Command {
	var controller install.Controller
	var crdsOnly bool
	var apiServer, shard string
	var compat []string
	var compatOptions apis.Options
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the YAML that installs Pawl",
		Long: `Print the YAML that installs Pawl: its CRDs and, in the namespace pawl-system, the objects of its Helm chart.

It needs no cluster. No image is published, so push your own with make image, or run pawl controller outside the cluster.`,
		Example: `  pawl manifests --image=registry.example.com/pawl:1 | kubectl apply --server-side -f -
  pawl manifests --crds-only | kubectl apply --server-side -f -
  pawl manifests --compat=k3s --bootstrap --image=registry.example.com/pawl:1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			selected, err := apis.Select(compat, compatOptions)
			if err != nil {
				return exitf(ExitUsage, "%w", err)
			}
			if _, err := labels.Parse(shard); err != nil {
				return exitf(ExitUsage, "--shard-selector is not a label selector: %w", err)
			}
			if cmd.Flags().Changed("api-server") && !controller.Bootstrap.Enabled {
				return exitf(ExitUsage, "--api-server needs --bootstrap")
			}
			if controller.Bootstrap.Host, controller.Bootstrap.Port, err = splitAPIServer(apiServer); err != nil {
				return err
			}
			image := controller.Image
			if !crdsOnly && (image == "" || strings.ContainsFunc(image, unicode.IsSpace) || strings.Contains(image, "://")) {
				return exitf(ExitUsage, "--image %q is not an image's name, as in registry.example.com/pawl:1", image)
			}
			for _, api := range selected {
				if _, err := io.WriteString(cmd.OutOrStdout(), api.CRDs); err != nil {
					return err
				}
			}
			if crdsOnly {
				return nil
			}
			cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
				if flag.Changed && !slices.Contains(ownFlags, flag.Name) {
					controller.Flags = append(controller.Flags, "--"+flag.Name+"="+textOf(flag.Value))
				}
			})
			if !cmd.Flags().Changed("image") {
				cmd.PrintErrf("Warning: no image is published, so the pod starts only on a node that already has %s; "+
					"name your own with --image\n", image)
			}
			return controller.Write(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&crdsOnly, "crds-only", false, "leave out the controller, to run it outside the cluster")
	flags.StringSliceVar(&compat, "compat", nil,
		"also serve the Helm APIs of these distributions: "+strings.Join(apis.Names(), ", "))
	flags.Bool("compat-confined", false, "pass this flag to the controller")
	flags.StringSlice("trusted-namespaces", nil, "pass this flag to the controller")
	flags.StringVar(&shard, "shard-selector", "", "pass this flag to the controller")
	compatOptions.Fleet.AddFlags(flags)
	compatOptions.Flux.AddFlags(flags)
	flags.StringVar(&controller.Image, "image", "pawl:"+strings.ReplaceAll(version.Get().Version, "+", "_"),
		"the controller's `image`")
	flags.Lookup("image").DefValue = "pawl:VERSION" // The help, and the reference made from it, are the same for every build.
	flags.BoolVar(&controller.Bootstrap.Enabled, "bootstrap", false, "start before any CNI or cluster DNS exists")
	flags.StringVar(&apiServer, "api-server", "127.0.0.1:6443",
		"with --bootstrap, the API server's `HOST:PORT` as a node sees it; loopback keeps the pod on control-plane nodes")
	return cmd
}

func textOf(value pflag.Value) string {
	if list, isList := value.(pflag.SliceValue); isList {
		return strings.Join(list.GetSlice(), ",")
	}
	return value.String()
}

func splitAPIServer(address string) (string, uint16, error) {
	host, portText, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil || host == "" || port == 0 || strings.Contains(address, "/") {
		return "", 0, exitf(ExitUsage, "--api-server %q is not HOST:PORT, as in 10.0.0.1:6443", address)
	}
	return host, uint16(port), nil
}
