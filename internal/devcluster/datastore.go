package devcluster

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/etcdapi"
	"pawl.dev/pawl/internal/store/private"
	"pawl.dev/pawl/internal/store/sqlite"
)

const (
	datastoreName = "pawl-store"
	// datastoreSocket is in the folder where the API server runs.
	datastoreSocket = "store.sock"
)

// startDatastore runs pawl-store on SQLite in this process, and returns the URL for the API server.
func (c *Cluster) startDatastore(ctx context.Context, contents map[string][]byte) (url string, err error) {
	log, err := c.dir.openLog(datastoreName)
	if err != nil {
		return "", err
	}
	c.onStop(log.Close)
	// The data never outlives the process.
	db, err := sqlite.Open(ctx, sqlite.Config{Path: c.dir.file("state.db"), NoSync: true})
	if err != nil {
		return "", componentFailure(c.dir, datastoreName, fmt.Errorf("did not start: %w", err))
	}
	c.onStop(db.Close)
	st, err := store.Open(ctx, db, store.Options{Log: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		return "", componentFailure(c.dir, datastoreName, fmt.Errorf("did not start: %w", err))
	}
	c.onStop(func() error { st.Close(); return nil })
	for key, value := range contents {
		if _, err := st.Txn(ctx, store.Txn{Then: []store.Op{store.Put{Key: key, Value: value}}}); err != nil {
			return "", fmt.Errorf("store %s: %w", key, err)
		}
	}
	listener, err := listenIn(ctx, c.dir.file(), datastoreSocket)
	if err != nil {
		return "", componentFailure(c.dir, datastoreName, fmt.Errorf("did not start: %w", err))
	}
	server := etcdapi.NewServer(st, etcdapi.Options{})
	// Serve ends with Stop, and the API server reports any earlier end.
	go func() { _ = server.Serve(listener) }()
	c.onStop(func() error { server.Stop(); return nil })
	return "unix://" + datastoreSocket, nil
}

// listenIn serves a private socket in dir. A path that is too long for a socket's address is bound through a short link.
func listenIn(ctx context.Context, dir, name string) (net.Listener, error) {
	if path := filepath.Join(dir, name); len(path) <= private.MaxSocketPath {
		return private.Listen(ctx, path)
	}
	short, err := os.MkdirTemp("/tmp", "devcluster-") // TMPDIR may be what is too long.
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(short)
	link := filepath.Join(short, "dir")
	if err := os.Symlink(dir, link); err != nil {
		return nil, err
	}
	return private.Listen(ctx, filepath.Join(link, name))
}
