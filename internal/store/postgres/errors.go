package postgres

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"pawl.dev/pawl/internal/store/backend"
)

// SQLSTATE codes.
const (
	codeUniqueViolation    = "23505"
	codeReadOnly           = "25006"
	codeNoSuchStatement    = "26000"
	codeNoSuchDatabase     = "3D000"
	codeSerialization      = "40001"
	codeDuplicateDatabase  = "42P04"
	codeDuplicateStatement = "42P05"
	codeDiskFull           = "53100"
	codeWrongState         = "55000"
	codeLockTimeout        = "55P03"
	codeSchemaChanged      = "PW001"
)

func codeOf(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// explain marks the errors that callers act on.
func explain(err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case ok && failure.Code == codeDiskFull:
		return fmt.Errorf("%w: %w", backend.ErrNoSpace, err)
	case ok && failure.Code == codeReadOnly:
		return fmt.Errorf("%w: %w", backend.ErrReadOnly, err)
	case ok && failure.Code == codeWrongState && strings.Contains(failure.Message, "pawl_identity"):
		return fmt.Errorf("the database is being restored, or its restore was cut short; let it finish, or run it again: %w", err)
	case ok && failure.Code == codeSchemaChanged:
		version, _ := strconv.Atoi(failure.Detail)
		return backend.CheckSchema(version)
	}
	return err
}

// explainCommit also tells a transaction that was rolled back from one whose fate is unknown.
func explainCommit(err error) error {
	failure, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case !answered || failure.SeverityUnlocalized != "ERROR" || len(failure.Code) < 2:
	case failure.Code == codeUniqueViolation || failure.Code == codeSerialization:
		return backend.ErrStale
	// A pooler reports a lost server in class 08, and class 57 can interrupt anything.
	case failure.Code[:2] != "08" && failure.Code[:2] != "57":
		return explain(err)
	}
	return fmt.Errorf("%w: %w", backend.ErrInDoubt, explain(err))
}
