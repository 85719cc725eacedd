package mysqlserver

import (
	"context"
	"errors"
	"fmt"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

// StartReplica starts a read-only server with the same users, which follows all that s has done.
// Replication is asynchronous until Synchronize.
func (s *Server) StartReplica(ctx context.Context) (*Server, error) {
	if !s.options.Replicable {
		return nil, errors.New("the server has no binary log; start it with Options.Replicable")
	}
	replica, err := s.start(ctx)
	if err != nil {
		return nil, err
	}
	follow := s.either(
		`SET GLOBAL rpl_semi_sync_replica_enabled = ON; CHANGE REPLICATION SOURCE TO GET_SOURCE_PUBLIC_KEY = 1,
			SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = '%s', SOURCE_PASSWORD = '%s'`,
		`SET GLOBAL rpl_semi_sync_slave_enabled = ON; CHANGE MASTER TO
			MASTER_HOST = '%s', MASTER_PORT = %d, MASTER_USER = '%s', MASTER_PASSWORD = '%s'`)
	follow = fmt.Sprintf(follow, daemon.Loopback, s.daemon.Port(), adminUser, s.adminPassword)
	if err := replica.Exec(ctx, follow+"; SET GLOBAL read_only = ON; START REPLICA"); err != nil {
		return nil, errors.Join(err, replica.Close())
	}
	return replica, nil
}

// Synchronize makes the server's commits wait, for an hour if need be, until a replica has received them.
func (s *Server) Synchronize(ctx context.Context) error {
	return s.Exec(ctx, fmt.Sprintf("SET GLOBAL rpl_semi_sync_%[1]s_timeout = 3600000, GLOBAL rpl_semi_sync_%[1]s_enabled = ON",
		s.either("source", "master")))
}

// Promote makes a replica apply all that it has received, follow no more, and accept writes.
func (s *Server) Promote(ctx context.Context) error {
	db, err := Connect(s.AdminURL(""))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "STOP REPLICA IO_THREAD"); err != nil {
		return err
	}
	err = daemon.Poll(ctx, func(ctx context.Context) error {
		const caughtUp = `SELECT id FROM information_schema.processlist WHERE state LIKE '% has read all relay log%'`
		return db.QueryRowContext(ctx, caughtUp).Scan(new(int64))
	})
	if err != nil {
		return fmt.Errorf("wait for the replica to apply its log: %w\n%s", err, s.daemon.LogTail())
	}
	_, err = db.ExecContext(ctx, "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF")
	return err
}
