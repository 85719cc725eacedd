package pgserver

import (
	"context"
	"errors"
	"fmt"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

// StartStandby copies the server and returns once the copy is streaming from it.
// The copy has the same roles and databases. Replication is asynchronous until
// Synchronize, or a synchronous_standby_names of "*" in Options.Settings, says otherwise.
func (s *Server) StartStandby(ctx context.Context) (*Server, error) {
	process, err := daemon.New("pgserver")
	if err != nil {
		return nil, err
	}
	standby := &Server{cluster: s.cluster, daemon: process, standbyName: uniqueName("standby")}
	if err := standby.follow(ctx, s); err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

func (s *Server) follow(ctx context.Context, primary *Server) error {
	source := fmt.Sprintf("host=%s port=%d user=%s %s application_name=%s",
		daemon.Loopback, primary.daemon.Port(), adminRole, withoutTLS, s.standbyName)
	backup := s.daemon.Command(ctx, s.Program("pg_basebackup"),
		"--dbname", source, "--pgdata", dataDir, "--checkpoint", "fast", "--create-slot", "--slot", s.standbyName, "--no-sync")
	backup.Env = append(backup.Env, "PGPASSWORD="+s.adminPassword)
	if err := s.daemon.Run(backup); err != nil {
		return err
	}
	err := s.daemon.Write(map[string]string{
		dataDir + "/standby.signal": "",
		dataDir + "/postgresql.auto.conf": formatSettings(map[string]string{
			"primary_conninfo":            source + " password=" + s.adminPassword,
			"primary_slot_name":           s.standbyName,
			"wal_retrieve_retry_interval": "100ms",
			// Once promoted, it would otherwise wait for a standby of its own.
			"synchronous_standby_names": "",
		}),
	})
	if err != nil {
		return err
	}
	if err := s.Resume(ctx); err != nil {
		return err
	}
	return primary.awaitStandby(ctx, s, "state = 'streaming'")
}

// StandbyName returns a standby's application name, for use in synchronous_standby_names.
func (s *Server) StandbyName() string { return s.standbyName }

// Synchronize makes the server's commits wait until standby has them.
func (s *Server) Synchronize(ctx context.Context, standby *Server) error {
	if standby.standbyName == "" {
		return errors.New("that server is no standby; pass one from StartStandby")
	}
	alter := fmt.Sprintf("ALTER SYSTEM SET synchronous_standby_names = '%s'", standby.standbyName)
	if err := s.exec(ctx, alter, "SELECT pg_reload_conf()"); err != nil {
		return err
	}
	if err := s.awaitStandby(ctx, standby, "sync_state = 'sync'"); err != nil {
		return err
	}
	// Commits begin to wait only when the checkpointer has read the setting, which it does before a checkpoint.
	return s.exec(ctx, "CHECKPOINT")
}

func (s *Server) awaitStandby(ctx context.Context, standby *Server, condition string) error {
	query := fmt.Sprintf("SELECT EXISTS (SELECT FROM pg_stat_replication WHERE application_name = '%s' AND %s)",
		standby.standbyName, condition)
	if err := daemon.Poll(ctx, func(ctx context.Context) error { return s.require(ctx, query) }); err != nil {
		return fmt.Errorf("wait for the standby: %w\n%s", err, standby.daemon.LogTail())
	}
	return nil
}

// Promote turns a standby into a primary on a new timeline, and returns once it accepts writes.
func (s *Server) Promote(ctx context.Context) error {
	if err := s.require(ctx, fmt.Sprintf("SELECT pg_promote(true, %.0f)", daemon.WaitLimit.Seconds())); err != nil {
		return fmt.Errorf("promote the standby: %w", err)
	}
	return nil
}
