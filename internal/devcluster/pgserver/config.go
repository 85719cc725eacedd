package pgserver

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

// Options adjust a server. The zero value suits most tests.
type Options struct {
	// Durable makes commits reach the disk, as in production. Without it they
	// survive Crash, but would not survive a power cut.
	Durable bool
	// Settings are added to postgresql.conf, and win over this package's own.
	Settings map[string]string
	// TLS, if set, makes the owner of the databases connect over TLS.
	TLS *TLS
}

// TLS holds a server's certificates, as PEM.
type TLS struct {
	// Cert and Key identify the server.
	Cert, Key []byte
	// CA, if set, must have signed a certificate that the owner shows besides its password.
	CA []byte
}

// files returns the configuration, by path within a server's home.
func (o Options) files() map[string]string {
	files := map[string]string{}
	settings := map[string]string{
		"listen_addresses":        daemon.Loopback,
		"unix_socket_directories": "",
		"max_connections":         "300",
		"max_slot_wal_keep_size":  "1GB",
		"log_checkpoints":         "off",
	}
	if !o.Durable {
		settings["fsync"] = "off"
		settings["full_page_writes"] = "off"
	}
	ownerRule := "host all all 127.0.0.1/32 scram-sha-256"
	if o.TLS != nil {
		// The names are PostgreSQL's defaults.
		files[dataDir+"/server.crt"] = string(o.TLS.Cert)
		files[dataDir+"/server.key"] = string(o.TLS.Key)
		settings["ssl"] = "on"
		ownerRule = "hostssl all all 127.0.0.1/32 scram-sha-256"
		if len(o.TLS.CA) > 0 {
			files[dataDir+"/clients.crt"] = string(o.TLS.CA)
			settings["ssl_ca_file"] = "clients.crt"
			ownerRule += " clientcert=verify-ca"
		}
	}
	maps.Copy(settings, o.Settings)
	files[dataDir+"/postgresql.conf"] = formatSettings(settings)
	files[dataDir+"/pg_hba.conf"] = "local all all scram-sha-256\n" +
		"host all,replication " + adminRole + " 127.0.0.1/32 scram-sha-256\n" +
		ownerRule + "\n"
	return files
}

func formatSettings(settings map[string]string) string {
	escape := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s = '%s'\n", name, escape.Replace(settings[name]))
	}
	return text.String()
}
