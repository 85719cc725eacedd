package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
)

const (
	firstRetry   = 100 * time.Millisecond
	longestRetry = 2 * time.Second
	// reminderInterval is how often a failure that stays the same is logged again.
	reminderInterval = 30 * time.Second
)

// openStore keeps trying for as long as the failure is one that can pass by itself.
func openStore(ctx context.Context, db backend.Backend, where endpoint.Endpoint, options store.Options) (*store.Store, error) {
	var reported time.Time
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		st, err := store.Open(ctx, db, options)
		if err == nil || ctx.Err() != nil {
			return st, err
		}
		if final := finalError(where.Kind(), err); final != nil {
			return nil, fmt.Errorf("%s: %w", where, final)
		}
		level := slog.LevelDebug
		if time.Since(reported) >= reminderInterval {
			level, reported = slog.LevelWarn, time.Now()
		}
		options.Log.Log(ctx, level, "the database is not available; trying again until it is",
			"endpoint", where.String(), "error", err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// finalError returns err with its remedy, or nil if waiting may cure it.
func finalError(kind endpoint.Kind, err error) error {
	if kind == endpoint.SQLite || errors.Is(err, backend.ErrSchema) || errors.Is(err, backend.ErrKineData) ||
		errors.Is(err, backend.ErrUnfit) {
		return err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("PostgreSQL's certificate is not trusted; check --ca-file and the host in the endpoint: %w", err)
	}
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		return nil
	}
	// These are SQLSTATE codes, of which the first two characters give the class.
	in := func(class string) bool { return strings.HasPrefix(refusal.Code, class) }
	switch {
	// PgBouncer has one code for all its errors.
	case in("28"), in("08P01") && strings.Contains(refusal.Message, "authentication failed"):
		return fmt.Errorf("PostgreSQL refused the login; "+
			"check the user and password in the endpoint, any --cert-file, and pg_hba.conf: %w", err)
	case in("42501"), in("3F000"):
		return fmt.Errorf("the PostgreSQL user lacks a privilege; make it the owner of the database: %w", err)
	case in("22"), in("3D"), in("42"):
		return fmt.Errorf("PostgreSQL refused a request; check the endpoint's database and parameters: %w", err)
	}
	return nil
}
