package migrate_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"pawl.dev/pawl/internal/store/sqlite"
	"pawl.dev/pawl/internal/store/transfer"
	"pawl.dev/pawl/test/store/storetest"
)

// startEtcd serves at listen, and demands client certificates if it is given files.
func startEtcd(t *testing.T, listen string, files transport.TLSInfo) *clientv3.Client {
	t.Helper()
	address, err := url.Parse(listen)
	must(t, err)
	unused := []url.URL{{Scheme: "http", Host: storetest.ReserveAddress(t)}}
	config := embed.NewConfig()
	config.Dir, config.ClientTLSInfo = t.TempDir(), files
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{*address}, unused
	config.ListenPeerUrls, config.AdvertisePeerUrls = nil, unused
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.EnableGRPCGateway, config.UnsafeNoFsync = false, true
	config.TickMs, config.ElectionMs, config.BcryptCost = 20, 200, 4
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(config)
	must(t, err)
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	var secure *tls.Config
	if !files.Empty() {
		secure, err = files.ClientConfig()
		must(t, err)
	}
	return storetest.Connect(t, secure, listen)
}

func plainEtcd(t *testing.T) *clientv3.Client {
	return startEtcd(t, "http://"+storetest.ReserveAddress(t), transport.TLSInfo{})
}

// selfSigned returns one certificate that serves as authority, server and client.
func selfSigned(t *testing.T) transport.TLSInfo {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	path := filepath.Join(t.TempDir(), "all.pem")
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	text := append(certPEM, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	must(t, errors.Join(os.WriteFile(path, text, 0o600), os.WriteFile(path+".ca", certPEM, 0o600)))
	return transport.TLSInfo{CertFile: path, KeyFile: path, TrustedCAFile: path + ".ca", ClientCertAuth: true}
}

func grantHour(t *testing.T, client *clientv3.Client) clientv3.LeaseID {
	t.Helper()
	lease, err := client.Grant(patiently(t), 3600)
	must(t, err)
	return lease.ID
}

// everything describes all keys with all their fields.
func everything(t *testing.T, client *clientv3.Client) (head int64, keys []string) {
	t.Helper()
	found, err := client.Get(patiently(t), "\x00", clientv3.WithFromKey())
	must(t, err)
	return found.Header.Revision, describeAll(found)
}

func describeAll(found *clientv3.GetResponse) (keys []string) {
	for _, kv := range found.Kvs {
		keys = append(keys, fmt.Sprintf("%q %q %d %d %d %d",
			kv.Key, kv.Value, kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease))
	}
	return keys
}

func TestImportFromEtcdOverMutualTLS(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, _ database) {
		files := selfSigned(t)
		etcd := startEtcd(t, "https://"+storetest.ReserveAddress(t), files)
		lease := grantHour(t, etcd)
		fill(t, etcd, 300, 10)
		fill(t, etcd, 20, 10)
		put(t, etcd, "/event", "expires", clientv3.WithLease(lease))
		put(t, etcd, "compact_rev_key", "7")
		_, err := etcd.Txn(patiently(t)).Then(
			clientv3.OpPut("\x00", ""), clientv3.OpPut("\xff\xff", "\x00"), clientv3.OpDelete("/filled/10/5"),
		).Commit()
		must(t, err)
		head, keys := everything(t, etcd)
		var before *clientv3.LeaseTimeToLiveResponse
		eventually(t, func() error {
			if before, err = etcd.TimeToLive(patiently(t), lease); err == nil && before.TTL > 3597 {
				return errors.New("the lease has not run down")
			}
			return err
		})

		store := fresh(t)
		refuse(t, "certificate", "import", "--endpoint", store, "--from", etcd.Endpoints()[0])
		succeed(t, "import", "--endpoint", store, "--from", etcd.Endpoints()[0],
			"--from-ca-file", files.TrustedCAFile, "--from-cert-file", files.CertFile, "--from-key-file", files.KeyFile)
		pawl := runPawl(t, store)
		gotHead, gotKeys := everything(t, pawl.Client)
		wantSame(t, "the keys", gotKeys, keys)
		wantSame(t, "the head", gotHead, head+1)
		after, err := pawl.TimeToLive(patiently(t), lease)
		must(t, err)
		if after.GrantedTTL != 3600 || after.TTL > before.TTL || after.TTL < 3000 {
			t.Errorf("a lease with %d seconds left now has %d of %d", before.TTL, after.TTL, after.GrantedTTL)
		}
		headAfter, _ := everything(t, etcd)
		wantSame(t, "etcd's head", headAfter, head)
	})
}

func TestImportFromEtcdOverASocket(t *testing.T) {
	t.Parallel()
	// A test's own folder can have too long a name for a socket.
	dir, err := os.MkdirTemp("", "etcd")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	socket, store := "unix://"+filepath.Join(dir, "socket"), storetest.SQLite(t)
	etcd := startEtcd(t, socket, transport.TLSInfo{})
	refuse(t, "it holds no keys", "import", "--from", socket, "--endpoint", store)

	// Small keys come first and make the pages long, and then one page would be too large.
	fill(t, etcd, 100, 1)
	fill(t, etcd, 70, 1<<20)
	succeed(t, "import", "--from", socket, "--endpoint", store)
	wantSame(t, "the keys", dump(t, runPawl(t, store).Client), dump(t, etcd))
}

func TestImportFromEtcdWithAPassword(t *testing.T) {
	t.Parallel()
	etcd, ctx, store := plainEtcd(t), patiently(t), storetest.SQLite(t)
	put(t, etcd, "/key", "value")
	_, userErr := etcd.UserAdd(ctx, "root", "open@sesame")
	_, roleErr := etcd.UserGrantRole(ctx, "root", "root")
	_, enableErr := etcd.AuthEnable(ctx)
	must(t, errors.Join(userErr, roleErr, enableErr))
	as := func(password string) string {
		return strings.Replace(etcd.Endpoints()[0], "//", "//root:"+password+"@", 1)
	}
	refused := refuse(t, "authentication failed", "import", "--from", as("shut%40sesame"), "--endpoint", store)
	done := succeed(t, "import", "--from", as("open%40sesame"), "--endpoint", store)
	if output := fmt.Sprint(refused, done); strings.Contains(output, "sesame") || !strings.Contains(output, "verified 1 key") {
		t.Errorf("the output is %s", output)
	}
}

func TestImportFromEtcdNoticesAnAPIServer(t *testing.T) {
	t.Parallel()
	etcd, store := plainEtcd(t), storetest.SQLite(t)
	lease := grantHour(t, etcd)
	beat := func() { put(t, etcd, "/registry/masterleases/127.0.0.1", "", clientv3.WithLease(lease)) }
	put(t, etcd, "/key", "value")
	beat()
	start := func() *storetest.Process {
		process := storetest.Command{Args: []string{"import", "--from", etcd.Endpoints()[0], "--endpoint", store}}.Launch(t)
		process.WaitLog("whether an API server is still running")
		return process
	}
	running := start()
	beat()
	running.WaitLog("stop every API server")
	wantSame(t, "the exit code", running.Wait(), 1)

	stopped := start()
	_, err := etcd.Revoke(patiently(t), lease)
	must(t, err)
	wantSame(t, "the exit code", stopped.Wait(), 0)
}

// onFirstLine runs a change between an import's two readings of its source.
type onFirstLine struct{ change func() }

func (o *onFirstLine) Write(line []byte) (int, error) {
	o.change()
	o.change = func() {}
	return len(line), nil
}

func TestOnlyExpiryMayChangeEtcdDuringAnImport(t *testing.T) {
	t.Parallel()
	etcd, ctx := plainEtcd(t), patiently(t)
	importWhile := func(change func(context.Context) error) (endpoint string, err error) {
		source, err := transfer.OpenEtcd(ctx, transfer.Etcd{Endpoints: etcd.Endpoints()}, transfer.Progress{})
		must(t, err)
		defer source.Close()
		endpoint = storetest.SQLite(t)
		path, _ := fileOf(endpoint)
		db, err := sqlite.Open(ctx, sqlite.Config{Path: path})
		must(t, err)
		defer db.Close()
		progress := transfer.Progress{Out: &onFirstLine{func() { must(t, change(ctx)) }}}
		_, err = transfer.Import(ctx, source, db, transfer.Options{Progress: progress})
		return endpoint, err
	}
	lease := grantHour(t, etcd)
	put(t, etcd, "/event", "expires", clientv3.WithLease(lease))
	fill(t, etcd, 3, 1)
	for _, op := range []clientv3.Op{clientv3.OpPut("/filled/1/0", "changed"), clientv3.OpDelete("/filled/1/1")} {
		_, err := importWhile(func(ctx context.Context) error {
			_, err := etcd.Do(ctx, op)
			return err
		})
		if !errors.Is(err, transfer.ErrBusy) {
			t.Errorf("an import during a change of %s gave %v", op.KeyBytes(), err)
		}
	}

	store, err := importWhile(func(ctx context.Context) error {
		_, err := etcd.Revoke(ctx, lease)
		return err
	})
	must(t, err)
	pawl := runPawl(t, store)
	eventually(t, func() error {
		if _, kept := dump(t, pawl.Client)["/event"]; kept {
			return errors.New("the key of an ended lease is still there")
		}
		return nil
	})
	wantSame(t, "the keys", dump(t, pawl.Client), dump(t, etcd))
}

func TestBadEtcdAddressesAreExplained(t *testing.T) {
	t.Parallel()
	address, store := storetest.ReserveAddress(t), storetest.SQLite(t)
	missing := filepath.Join(t.TempDir(), "missing.pem")
	for want, args := range map[string][]string{
		"connection refused": {"http://" + address},
		"one scheme":         {"http://" + address + ",https://" + address},
		"use https://":       {"http://" + address, "--from-ca-file", missing},
		"no such file":       {"https://" + address, "--from-ca-file", missing},
		"together":           {"https://" + address, "--from-cert-file", missing},
	} {
		refuse(t, want, append([]string{"import", "--endpoint", store, "--from"}, args...)...)
	}
	if path, _ := fileOf(store); !errors.Is(os.Remove(path), os.ErrNotExist) {
		t.Error("a store was created")
	}
}
