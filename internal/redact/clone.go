package redact

import (
	"maps"
	"slices"
)

// Clone returns a redactor that hides the same, and learns on its own.
func (r *Redactor) Clone() *Redactor {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	clone := &Redactor{
		secrets: maps.Clone(r.secrets), public: maps.Clone(r.public), values: maps.Clone(r.values),
		objects: maps.Clone(r.objects), derived: maps.Clone(r.derived),
	}
	for name, versions := range clone.objects {
		clone.objects[name] = slices.Clip(versions)
	}
	return clone
}
