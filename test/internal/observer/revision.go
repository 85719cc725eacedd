package observer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// The operations, named as in hook events.
const (
	verbInstall  = "install"
	verbRollback = "rollback"
	verbDelete   = "delete"
)

// revision is the life of one record. Its instants are zero until they come.
type revision struct {
	// record is as it was created, except for Info.
	record
	uid     types.UID
	objects []*object
	verb    string
	// byHelm is set if the helm CLI created it.
	byHelm bool
	// unadopted is set while such a record has no stamp of Pawl's.
	unadopted bool
	// written is set by any write after the creation.
	written bool
	// lost is set on the head of a history that a person deleted.
	lost bool

	created, deployed, failed, reopened, uninstalling, uninstalled, removed instant
}

func (s *story) takeRecord(secret *object, gone bool) string {
	now, err := decodeRecord(secret)
	if err != nil {
		s.broken.add(OrdinaryHelm, "Helm cannot use %s: %v", nameOf(secret), err)
		return err.Error()
	}
	journal := secret.GetAnnotations()["pawl.dev/operation"]
	at := instantOf(secret)
	index := slices.IndexFunc(s.revisions, func(r *revision) bool { return r.uid == secret.GetUID() })
	switch {
	case index < 0:
		created := &revision{record: now, uid: secret.GetUID(), byHelm: journal == "", unadopted: journal == "", created: at}
		if err := created.parse(); err != nil {
			s.broken.add(OrdinaryHelm, "revision %d holds what is not a manifest: %v", now.Version, err)
			return err.Error()
		}
		s.revisions = append(s.revisions, created)
		s.advance(created, now, at)
	case gone && !s.revisions[index].written && strings.HasPrefix(now.Info.Status, pendingPrefix):
		// Any effect that it had is now accounted for by no revision, and so is found.
		s.revisions = slices.Delete(s.revisions, index, index+1)
		return "a withdrawn claim"
	case gone:
		s.revisions[index].removed = at
	default:
		s.revisions[index].written = true
		if secret.GetLabels()["pawl.dev/stamp"] != "" {
			s.revisions[index].unadopted = false
		}
		s.advance(s.revisions[index], now, at)
	}
	return fmt.Sprintf("%s, value %s, %q %s", now.Info.Status, now.Config.Value, now.Info.Description, progressIn(journal))
}

func (r *revision) isUnconfirmed() bool {
	return !r.written && strings.HasPrefix(r.Info.Status, pendingPrefix)
}

func (r *revision) parse() (err error) {
	var pending bool
	if r.verb, pending = strings.CutPrefix(r.Info.Status, pendingPrefix); !pending {
		// A gap in the watch hid the start.
		switch description := r.Info.Description; {
		case strings.HasPrefix(description, "Rollback"):
			r.verb = verbRollback
		case strings.HasPrefix(description, "Upgrade"):
			r.verb = "upgrade"
		default:
			r.verb = verbInstall
		}
	}
	for i := range r.Hooks {
		objects, err := parseManifest(r.Hooks[i].Manifest)
		if err != nil || len(objects) != 1 {
			return cmp.Or(err, fmt.Errorf("a hook has %d objects", len(objects)))
		}
		r.Hooks[i].object = objects[0]
	}
	r.objects, err = parseManifest(r.Manifest)
	return err
}

// mayBecome reports whether a status can follow the present one. Only a wait for a gauge can go on after a failure.
func (r *revision) mayBecome(status string) bool {
	switch r.Info.Status {
	case status:
		return true
	case statusDeployed:
		return status == statusSuperseded || status == statusUninstalling
	case statusFailed:
		return status == statusUninstalling || (status == pendingPrefix+r.verb && r.Config.Gauge)
	case statusUninstalling:
		return status == statusUninstalled
	}
	return r.Info.Status != statusSuperseded && r.Info.Status != statusUninstalled
}

func (s *story) advance(r *revision, now record, at instant) {
	if !r.sameRender(now) {
		s.broken.add(Resumes, "the manifest, hooks or values of revision %d changed", r.Version)
	}
	was, status := r.Info.Status, now.Info.Status
	if !r.mayBecome(status) {
		s.broken.add(OneRevision, "revision %d went from %s to %s", r.Version, was, status)
	}
	if was == statusFailed && strings.HasPrefix(status, pendingPrefix) {
		r.failed, r.reopened = 0, cmp.Or(r.reopened, at) // A second failure needs a cause of its own.
	}
	switch r.Info = now.Info; status {
	case statusDeployed, statusSuperseded:
		r.deployed = cmp.Or(r.deployed, at)
	case statusFailed:
		r.failed = cmp.Or(r.failed, at)
	case statusUninstalling:
		r.uninstalling = cmp.Or(r.uninstalling, at)
	case statusUninstalled:
		r.uninstalled = cmp.Or(r.uninstalled, at)
	}
}

// progressIn shortens Pawl's journal for the timeline. No check reads it.
func progressIn(journal string) string {
	var words []string
	for _, part := range strings.Split(journal, `,"`) {
		if strings.HasPrefix(part, `step":`) || strings.HasPrefix(part, `state":`) {
			words = append(words, strings.Split(part, `"`)[2])
		}
	}
	return strings.Join(words, " ")
}

func (r *revision) has(name string) bool {
	return slices.ContainsFunc(r.objects, func(declared *object) bool { return nameOf(declared) == name })
}

// meantToFail reports whether the chart made one of the revision's Jobs fail.
func (r *revision) meantToFail() bool { return r.Config.Fail && r.verb == "upgrade" }

// operation is one install, upgrade, rollback or uninstall.
type operation struct {
	*revision
	verb      string
	succeeded bool
}

func (s *story) operations() []operation {
	var all []operation
	for _, r := range s.revisions {
		all = append(all, operation{r, r.verb, r.deployed != 0})
		if r.uninstalling != 0 {
			all = append(all, operation{r, verbDelete, r.removed != 0 || r.uninstalled != 0})
		}
	}
	return all
}
