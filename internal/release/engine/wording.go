package engine

import (
	"strconv"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

// wording is how one kind of operation is named. Descriptions are Helm's, since tools match on them.
type wording struct {
	pending                    records.Status
	underway, complete, failed string
	pre, post                  releasev1.HookEvent
	running, done, undone      fault.Reason
}

var wordings = map[records.Verb]wording{
	records.Install: {
		records.PendingInstall, "Initial install underway", "Install complete", `Release "NAME" failed: `,
		releasev1.HookPreInstall, releasev1.HookPostInstall, release.ReasonInstalling, release.EventInstalled, release.EventInstallFailed,
	},
	records.Upgrade: {
		records.PendingUpgrade, "Preparing upgrade", "Upgrade complete", `Upgrade "NAME" failed: `,
		releasev1.HookPreUpgrade, releasev1.HookPostUpgrade, release.ReasonUpgrading, release.EventUpgraded, release.EventUpgradeFailed,
	},
	records.Rollback: {
		records.PendingRollback, "Rollback to TARGET", "Rollback to TARGET", `Rollback "NAME" failed: `,
		releasev1.HookPreRollback, releasev1.HookPostRollback, release.ReasonRollingBack, release.EventRolledBack, release.EventRollbackFailed,
	},
	records.Uninstall: {
		records.Uninstalling, "Deletion in progress (or silently failed)", "Uninstallation complete", "",
		releasev1.HookPreDelete, releasev1.HookPostDelete, release.ReasonUninstalling, release.EventUninstalled, release.EventUninstallIncomplete,
	},
}

func describe(template string, record *records.Record) string {
	return strings.NewReplacer("NAME", record.Name, "TARGET", strconv.Itoa(record.Info.RollbackRevision)).Replace(template)
}

// eventOf returns the hook event that a step fires, or "".
func eventOf(verb records.Verb, step records.Step) releasev1.HookEvent {
	switch step {
	case records.PreHooks:
		return wordings[verb].pre
	case records.PostHooks:
		return wordings[verb].post
	case records.Test:
		return releasev1.HookTest
	}
	return ""
}

func stepName(verb records.Verb, step records.Step) string {
	if event := eventOf(verb, step); event != "" {
		return string(event)
	}
	return string(step)
}
