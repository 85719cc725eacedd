package serve

import (
	"crypto/tls"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"pawl.dev/pawl/test/store/storetest"
)

// expectMember requires a list of members from which a client can go on working.
func expectMember(t *testing.T, client *clientv3.Client, url string) {
	t.Helper()
	list, err := client.MemberList(patient(t))
	must(t, err)
	status, err := client.Status(patient(t), client.Endpoints()[0])
	must(t, err)
	if len(list.Members) != 1 || !slices.Equal(list.Members[0].ClientURLs, []string{url}) || list.Members[0].ID != status.Leader {
		t.Errorf("the members are %v, want the leader %d at %s", list.Members, status.Leader, url)
	}
	must(t, client.Sync(patient(t)))
	expectServing(t, client)
}

func expectEtcdPages(t *testing.T, config *tls.Config, url string) {
	t.Helper()
	for path, want := range map[string]string{
		"/version": `{"etcdcluster":"3.6.0","etcdserver":"3.6.11"}`, "/health": `{"health":"true","reason":""}`,
		"/livez": "ok", "/readyz": "ok", "/metrics": "pawl_store_keys",
	} {
		if status, body := fetch(t, config, url+path); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s gave %d and %q, want %q", path, status, body, want)
		}
	}
	if status, _ := fetch(t, config, url+"/debug/pprof/heap"); status != http.StatusNotFound {
		t.Errorf("a profile on the clients' address gave %d", status)
	}
}

func TestEtcdsToolsFindTheirWayOnAPort(t *testing.T) {
	t.Parallel()
	server := storetest.Start(t, storetest.SQLite(t), storetest.WithMetrics, "--metrics-enable-profiling")
	client := server.Client(t)
	expectMember(t, client, server.URL)
	expectEtcdPages(t, nil, server.URL)
	// etcdctl endpoint health asks for these.
	if alarms, err := client.AlarmList(patient(t)); err != nil || len(alarms.Alarms) > 0 {
		t.Errorf("the alarms are %v and %v", alarms, err)
	}
	server.Stop()
}

func TestEtcdsToolsFindTheirWayOnASocket(t *testing.T) {
	t.Parallel()
	command := isolated(t, "--listen-address=unix://kine.sock")
	command.Dir = socketDir(t)
	command.Launch(t).WaitServing()
	dir, err := filepath.EvalSymlinks(command.Dir)
	must(t, err)
	url := "unix://" + filepath.Join(dir, "kine.sock")
	expectMember(t, storetest.Connect(t, nil, url), url)
}

func TestEtcdsPagesNeedTheSameCertificateAsItsAPI(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	_, address := startMutualTLS(t, ca.issue(t), ca.certFile, storetest.WithMetrics)
	for _, url := range []string{"https://" + address, "https://" + strings.Replace(address, "127.0.0.1", "localhost", 1)} {
		expectMember(t, storetest.Connect(t, clientConfig(ca, ca.issue(t)), url), url)
	}
	// kubeadm offers no protocol, and curl both.
	for _, protocols := range [][]string{nil, {"h2", "http/1.1"}} {
		config := clientConfig(ca, ca.issue(t))
		config.NextProtos = protocols
		expectEtcdPages(t, config, "https://"+address)
	}
	stranger := http.Client{Transport: &http.Transport{TLSClientConfig: clientConfig(ca, nil)}}
	if response, err := stranger.Get("https://" + address + "/version"); err == nil {
		defer response.Body.Close()
		t.Errorf("a client without a certificate got %s", response.Status)
	}
}
