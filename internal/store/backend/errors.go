package backend

import (
	"errors"
	"fmt"
)

// Failures that the store or a command acts on. Backends wrap them.
var (
	ErrStale    = errors.New("another commit came first")
	ErrInDoubt  = errors.New("the database did not say whether it committed")
	ErrNoSpace  = errors.New("the database's disk is full")
	ErrReadOnly = errors.New("the database is read-only")
	ErrNoStore  = errors.New("the database holds no pawl-store data; check the endpoint")
	ErrInUse    = errors.New("the database already holds pawl-store data")
	ErrLocked   = errors.New("another pawl-store has the database open")
	ErrKineData = errors.New("the database holds kine's data")
	ErrSchema   = errors.New("the database has a schema that this pawl-store does not know")
	ErrUnfit    = errors.New("the database or the endpoint has to be set up differently")
)

// Unfit makes err match ErrUnfit, without changing its text. err gives the remedy, since waiting is none.
func Unfit(err error) error { return unfit{err} }

type unfit struct{ error }

func (u unfit) Unwrap() []error { return []error{u.error, ErrUnfit} }

// CheckSchema refuses a schema that this build cannot use.
func CheckSchema(version int) error {
	if version == SchemaVersion {
		return nil
	}
	return fmt.Errorf("%w: it has version %d and this build knows version %d; upgrade pawl-store",
		ErrSchema, version, SchemaVersion)
}

// CheckKine refuses to serve beside a kine table whose rows the store lacks.
// head is that table's last id, and imported is what it was when the store was
// seeded. Each is 0 if there was none.
func CheckKine(head, imported int64) error {
	const command = "pawl-store import --from ENDPOINT --endpoint ENDPOINT"
	switch {
	case head == 0 || head == imported:
		return nil
	case imported == 0:
		return fmt.Errorf("%w, which has not been imported; stop kine and run: %s", ErrKineData, command)
	}
	return fmt.Errorf("%w, and kine has written to it since the import (revision %d, now %d); "+
		"stop kine, then either drop the table kine to keep pawl-store's data, or keep kine's with: %s --overwrite",
		ErrKineData, imported, head, command)
}
