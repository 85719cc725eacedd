package etcdapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/Masterminds/semver/v3"
)

// newWebServer answers the plain requests by which kubeadm, load balancers and scrapers know etcd.
func (s service) newWebServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /version", s.serveVersion)
	mux.HandleFunc("GET /health", s.serveHealth)
	if s.options.Web != nil {
		mux.Handle("/", s.options.Web)
	}
	return &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
}

func (s service) serveVersion(w http.ResponseWriter, _ *http.Request) {
	cluster := s.options.Version
	if version, err := semver.NewVersion(cluster); err == nil {
		cluster = fmt.Sprintf("%d.%d.0", version.Major(), version.Minor())
	}
	reply(w, http.StatusOK, map[string]string{"etcdserver": s.options.Version, "etcdcluster": cluster})
}

func (s service) serveHealth(w http.ResponseWriter, _ *http.Request) {
	status, reason := http.StatusOK, ""
	err := s.store.Ready()
	if err != nil {
		status, reason = http.StatusServiceUnavailable, err.Error()
	}
	reply(w, status, map[string]string{"health": strconv.FormatBool(err == nil), "reason": reason})
}

func reply(w http.ResponseWriter, status int, fields map[string]string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(fields) // It fails only if the client has gone.
}
