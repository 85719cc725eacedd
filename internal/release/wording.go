package release

import (
	"slices"
	"strconv"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release/records"
)

// Wording is how one kind of operation is named. Descriptions are Helm's, since tools match on them.
type Wording struct {
	Pending                    records.Status
	Underway, Complete, Failed string
	Pre, Post                  releasev1.HookEvent
	Running, Done, Undone      fault.Reason
}

// WordingOf returns that of a verb.
func WordingOf(verb records.Verb) Wording { return wordings[verb] }

var wordings = map[records.Verb]Wording{
	records.Install: {
		records.PendingInstall, "Initial install underway", "Install complete", `Release "NAME" failed: `,
		releasev1.HookPreInstall, releasev1.HookPostInstall, ReasonInstalling, EventInstalled, EventInstallFailed,
	},
	records.Upgrade: {
		records.PendingUpgrade, "Preparing upgrade", "Upgrade complete", `Upgrade "NAME" failed: `,
		releasev1.HookPreUpgrade, releasev1.HookPostUpgrade, ReasonUpgrading, EventUpgraded, EventUpgradeFailed,
	},
	records.Rollback: {
		records.PendingRollback, "Rollback to TARGET", "Rollback to TARGET", `Rollback "NAME" failed: `,
		releasev1.HookPreRollback, releasev1.HookPostRollback, ReasonRollingBack, EventRolledBack, EventRollbackFailed,
	},
	records.Uninstall: {
		records.Uninstalling, "Deletion in progress (or silently failed)", "Uninstallation complete", "",
		releasev1.HookPreDelete, releasev1.HookPostDelete, ReasonUninstalling, EventUninstalled, EventUninstallIncomplete,
	},
}

// Describe fills in one of a Wording's descriptions.
func Describe(template string, record *records.Record) string {
	return strings.NewReplacer("NAME", record.Name, "TARGET", strconv.Itoa(record.Info.RollbackRevision)).Replace(template)
}

// EventOf returns the hook event that a step fires, or "".
func EventOf(verb records.Verb, step records.Step) releasev1.HookEvent {
	switch step {
	case records.PreHooks:
		return wordings[verb].Pre
	case records.PostHooks:
		return wordings[verb].Post
	case records.Test:
		return releasev1.HookTest
	}
	return ""
}

// StepName is what status calls a step, such as pre-upgrade or wait.
func StepName(verb records.Verb, step records.Step) string {
	if event := EventOf(verb, step); event != "" {
		return string(event)
	}
	return string(step)
}

// HasWork reports whether a step of a record's operation has anything to do.
func HasWork(operation *records.Operation, record *records.Record, step records.Step) bool {
	switch options := operation.Options; {
	case step == records.Apply, step == records.Delete:
		return true
	case step == records.Prune:
		return record.Revision > 1
	case step == records.Wait:
		return options.Wait || options.WaitForJobs
	case step == records.Test && !options.Test, step != records.Test && options.NoHooks:
		return false
	}
	event := EventOf(operation.Verb, step)
	return slices.ContainsFunc(record.Hooks, func(hook *releasev1.Hook) bool { return slices.Contains(hook.Events, event) })
}
