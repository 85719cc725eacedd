package cluster

import (
	"context"
	"slices"
	"strings"
)

// IsConversionFailure reports that a custom resource is stored in another version than was asked for, and its webhook failed.
func IsConversionFailure(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook for ")
}

// IsWebhookDown reports that the API server got no answer from an admission or conversion webhook.
func IsWebhookDown(err error) bool { return IsConversionFailure(err) || UnansweringWebhook(err) != "" }

// UnansweringWebhook names the admission webhook that the API server could not call, or returns "".
func UnansweringWebhook(err error) string {
	if err == nil {
		return ""
	}
	_, rest, _ := strings.Cut(err.Error(), `failed calling webhook "`)
	name, _, _ := strings.Cut(rest, `"`)
	return name
}

// inAnyVersion calls read with kind. If that leaves the version open and cannot be converted to
// the preferred one, it tries the others, since the version that is stored needs no webhook.
func (c *Client) inAnyVersion(ctx context.Context, kind GVK, read func(GVK) error) error {
	err := read(kind)
	if kind.Version != "" || !IsConversionFailure(err) {
		return err
	}
	snapshot, lookupErr := c.Snapshot(ctx)
	if lookupErr != nil {
		return lookupErr
	}
	var versions []string
	for served := range snapshot.resources {
		if served.GroupKind() == kind.GroupKind() && served.Version != "" && served.Version != snapshot.resources[kind].Version {
			versions = append(versions, served.Version)
		}
	}
	slices.Sort(versions)
	for _, version := range versions {
		if err := read(kind.GroupKind().WithVersion(version)); !IsConversionFailure(err) {
			return err
		}
	}
	return err
}
