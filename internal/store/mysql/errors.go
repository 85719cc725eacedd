package mysql

import (
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"fmt"

	gomysql "github.com/go-sql-driver/mysql"

	"pawl.dev/pawl/internal/store/backend"
)

// The server's error numbers.
const (
	codeDiskFull          = 1021
	codeDatabaseDenied    = 1044
	codeLoginDenied       = 1045
	codeNull              = 1048
	codeNoSuchDatabase    = 1049
	codeDuplicate         = 1062
	codeSyntax            = 1064
	codeTableFull         = 1114
	codeHostDenied        = 1130
	codeTableDenied       = 1142
	codeNoSuchTable       = 1146
	codeNoSuchVariable    = 1193
	codeLockTimeout       = 1205
	codeDeadlock          = 1213
	codeRightNeeded       = 1227
	codeGlobalVariable    = 1229
	codeBadValue          = 1231
	codeBadType           = 1232
	codeReadOnly          = 1290
	codeSocketLoginDenied = 1698
	codeInsecureTransport = 3159
)

var errRestoring = errors.New("the database is being restored, or its restore was cut short; let it finish, or run it again")

func codeOf(err error) uint16 {
	if failure, ok := errors.AsType[*gomysql.MySQLError](err); ok {
		return failure.Number
	}
	return 0
}

// IsMissingDatabase reports that a connection failed because the server has no such database.
func IsMissingDatabase(err error) bool { return codeOf(err) == codeNoSuchDatabase }

// explain marks the errors that callers act on. It leaves alone one that has been explained.
func explain(err error) error {
	unfit := func(remedy string) error { return backend.Unfit(fmt.Errorf("%s: %w", remedy, err)) }
	if errors.Is(err, backend.ErrUnfit) {
		return err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return unfit("MySQL's certificate is not trusted; check --ca-file and the host in the endpoint")
	}
	switch {
	case errors.Is(err, gomysql.ErrNoTLS):
		return unfit("give MySQL a certificate, or remove the TLS settings")
	case errors.Is(err, gomysql.ErrCleartextPassword), errors.Is(err, gomysql.ErrUnknownPlugin):
		return unfit("MySQL wants another kind of login")
	case errors.Is(err, backend.ErrNoSpace), errors.Is(err, backend.ErrReadOnly), errors.Is(err, errRestoring):
		return err
	}
	switch codeOf(err) {
	case codeDiskFull, codeTableFull:
		return fmt.Errorf("%w: %w", backend.ErrNoSpace, err)
	case codeReadOnly:
		return fmt.Errorf("%w: %w", backend.ErrReadOnly, err)
	case codeNoSuchTable:
		return fmt.Errorf("%w: %w", errRestoring, err)
	case codeLoginDenied, codeSocketLoginDenied, codeHostDenied, codeInsecureTransport:
		return unfit("MySQL refused the login; check the user and password in the endpoint, --ca-file and any --cert-file")
	case codeDatabaseDenied, codeTableDenied, codeRightNeeded:
		return unfit("the MySQL user lacks a privilege; grant it ALL on the database")
	case codeSyntax, codeNoSuchVariable, codeGlobalVariable, codeBadValue, codeBadType:
		return unfit("MySQL refused a request; check the endpoint's parameters, and that it is MySQL 8 or MariaDB 10.6 or later")
	}
	return err
}

// explainWrite recognizes the ways in which the server refuses a commit that does not follow the head.
func explainWrite(err error) error {
	if code := codeOf(err); code == codeNull || code == codeDuplicate {
		return backend.ErrStale
	}
	return err
}

// explainCommit also tells a transaction that was not committed from one whose fate is unknown.
// The server does not say which statement failed, so only errors that cannot follow a commit count as the first.
func explainCommit(err error) error {
	if err == nil || errors.Is(err, driver.ErrBadConn) { // Nothing was sent.
		return err
	}
	switch codeOf(err) {
	case codeNull, codeDuplicate, codeLockTimeout, codeDeadlock,
		codeDiskFull, codeTableFull, codeReadOnly, codeNoSuchTable, codeTableDenied:
		return explainWrite(err)
	}
	return fmt.Errorf("%w: %w", backend.ErrInDoubt, err)
}
