package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/fleet/bundle"
	"pawl.dev/pawl/internal/report/inspect"
)

func newSuspendCommand(cluster connection) *cobra.Command {
	return suspension(cluster, true, &cobra.Command{
		Use:   "suspend [KIND/]NAME...",
		Short: "Stop Pawl from changing a release",
		Long: `Stop Pawl from changing a release.

An operation that has begun runs to its end. After that there is no upgrade,
rollback, repair or uninstall until pawl resume. It sets the annotation
pawl.dev/suspend, which applying the declaration again leaves in place.

For a ReleaseSet or a GitRepo it sets spec.paused: no change reaches its
Releases, and they keep working.`,
		Example: "  pawl suspend web -n apps\n  pawl suspend releaseset/web -n edge",
	})
}

func newResumeCommand(cluster connection) *cobra.Command {
	return suspension(cluster, false, &cobra.Command{
		Use:   "resume [KIND/]NAME...",
		Short: "End a suspension",
		Long: `End a suspension. Pawl then acts on whatever was declared in the meantime.

It removes the annotation pawl.dev/suspend and a Release's spec.suspend, or the
spec.paused of a ReleaseSet or a GitRepo.`,
		Example: "  pawl resume web -n apps && pawl wait web -n apps",
	})
}

// suspension completes a command that begins or ends one.
func suspension(cluster connection, suspend bool, cmd *cobra.Command) *cobra.Command {
	var output format
	output.addFlag(cmd)
	cmd.Args, cmd.ValidArgsFunction = needsNames, cluster.completeAnyNames
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		all, err := cluster.declarationsAndGenerators()
		if err != nil {
			return err
		}
		// A wrong name changes nothing.
		found := make([]declaration, len(names))
		for i, name := range names {
			if found[i], err = all.find(cmd.Context(), name); err != nil {
				return err
			}
			if s := found[i].summary(); suspend && isLeftAlone(found[i]) {
				return fmt.Errorf("a suspension holds back only Pawl, which does not serve %s: %s", fullName(s), s.Message)
			}
			if err := checkNotGenerated(cmd, found[i], suspend); err != nil {
				return err
			}
		}
		var changes []change
		for _, declared := range found {
			before := declared.summary()
			// A Schedule ends its own suspension, so a person's must replace that.
			differs := before.Suspended != suspend || (suspend && declared.object.GetAnnotations()[bundle.OffScheduleAnnotation] != "")
			if changes = append(changes, changeOf(before, differs)); differs {
				if err := setSuspended(cmd.Context(), all.api, declared.object, suspend); err != nil {
					return err
				}
			}
			if suspend && inspect.Unclaimed(declared.object) {
				cmd.PrintErrf("Warning: %s has the annotation %s, but may still change. %s\n", fullName(before), v1alpha1.SuspendAnnotation, inspect.SuspensionCaveat)
			} else if output == "" {
				fmt.Fprintln(cmd.OutOrStdout(), describeSuspension(cmd, declared, suspend))
			}
		}
		if output != "" {
			return output.print(cmd.OutOrStdout(), listOf(changes))
		}
		return nil
	}
	return cmd
}

// checkNotGenerated refuses an edit of a spec that its generator would undo.
func checkNotGenerated(cmd *cobra.Command, declared declaration, suspend bool) error {
	s := declared.summary()
	switch object := declared.object.(type) {
	case *v1alpha1.ReleaseSet:
		if repo := object.Labels[bundle.RepoLabel]; repo != "" && s.Suspended != suspend {
			return fmt.Errorf("%s follows GitRepo %s, which would undo this; set paused in its fleet.yaml, or run: %s",
				fullName(s), repo, suggest(cmd, "pawl", cmd.Name(), "gitrepo/"+repo, "-n", s.Namespace))
		}
	case *v1alpha1.Release:
		if owner := metav1.GetControllerOf(object); owner != nil && object.Spec.Suspend && !suspend {
			return fmt.Errorf("%s has spec.suspend from %s %s, which would set it again; remove it there", fullName(s), owner.Kind, owner.Name)
		}
	}
	return nil
}

// setSuspended leaves object as it was read.
func setSuspended(ctx context.Context, api client.Client, object client.Object, suspend bool) error {
	var patch struct {
		Metadata struct {
			UID         types.UID          `json:"uid"`
			Annotations map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec map[string]*bool `json:"spec,omitempty"`
	}
	patch.Metadata.UID = object.GetUID()
	var flag *bool
	var text *string
	if suspend {
		flag, text = new(true), new("true")
	}
	switch object.(type) {
	case *v1alpha1.ReleaseSet, *fleetv1.GitRepo:
		patch.Spec = map[string]*bool{"paused": flag}
	default:
		patch.Metadata.Annotations = map[string]*string{v1alpha1.SuspendAnnotation: text}
		if suspend {
			patch.Metadata.Annotations[bundle.OffScheduleAnnotation] = nil
		}
		if suspendsBySpec(object) && !suspend {
			patch.Spec = map[string]*bool{"suspend": nil}
		}
	}
	encoded, _ := json.Marshal(patch) // It holds only plain values.
	return api.Patch(ctx, object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, encoded))
}

func suspendsBySpec(object client.Object) bool {
	release, isRelease := object.(*v1alpha1.Release)
	return isRelease && release.Spec.Suspend
}

// describeSuspension takes the declaration as it was before.
func describeSuspension(cmd *cobra.Command, declared declaration, suspend bool) string {
	switch s := declared.summary(); {
	case suspend && s.Suspended:
		return fullName(s) + " is already suspended."
	case suspend && s.Step != "":
		return fmt.Sprintf("%s is suspended, but the operation that has begun runs to its end. To resume: %s", fullName(s), suggestFor(cmd, s, "resume"))
	case suspend:
		return fmt.Sprintf("%s is suspended. To resume: %s", fullName(s), suggestFor(cmd, s, "resume"))
	case !s.Suspended:
		return fullName(s) + " is not suspended."
	case suspendsBySpec(declared.object):
		return fullName(s) + " is resumed. Remove spec.suspend from its file too, or the next apply suspends it again."
	default:
		return fullName(s) + " is resumed."
	}
}
