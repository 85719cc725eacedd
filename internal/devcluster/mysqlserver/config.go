package mysqlserver

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

// Options adjust a server. The zero value suits most tests.
type Options struct {
	// Durable gives the release's own defaults, under which commits reach the disk. Without
	// it a server is small, and its commits survive Crash but would not survive a power cut.
	Durable bool
	// Replicable turns on the binary log, which StartReplica needs.
	Replicable bool
	// Settings are added to my.cnf, and win over this package's own.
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
func (s *Server) files() map[string]string {
	port := strconv.Itoa(s.daemon.Port())
	settings := map[string]string{
		"datadir": s.DataDir(), "tmpdir": s.daemon.Path(""), "socket": "socket", "secure_file_priv": s.daemon.Path(""),
		"bind_address": daemon.Loopback, "port": port, "server_id": port, "skip_name_resolve": "ON", "max_connections": "500",
		// Each kind of release ignores the loose settings of the other.
		"loose_mysqlx": "OFF", "loose_log_error_verbosity": "3",
		// Managed services demand this.
		"loose_sql_require_primary_key": "ON", "loose_innodb_force_primary_key": "ON",
	}
	if !s.options.Durable {
		maps.Copy(settings, map[string]string{
			"innodb_flush_method": "nosync", "loose_debug_no_sync": "ON", "innodb_doublewrite": "OFF", "innodb_use_native_aio": "OFF",
			"innodb_buffer_pool_size": "64M", "performance_schema": "OFF", "skip_log_bin": "ON",
			s.either("innodb_redo_log_capacity", "innodb_log_file_size"): "32M",
		})
	}
	if s.options.Replicable {
		delete(settings, "skip_log_bin")
		maps.Copy(settings, map[string]string{"log_bin": "binlog", "relay_log": "relay", "sync_binlog": "1"})
		if !s.mariaDB {
			settings["plugin_load_add"] = "semisync_source.so;semisync_replica.so"
		}
	}
	files := map[string]string{}
	if tls := s.options.TLS; tls != nil {
		for name, content := range map[string][]byte{"ssl_cert": tls.Cert, "ssl_key": tls.Key, "ssl_ca": tls.CA} {
			if len(content) > 0 {
				files[name], settings[name] = string(content), s.daemon.Path(name)
			}
		}
	}
	maps.Copy(settings, s.options.Settings)
	files[configFile] = "[mysqld]\n"
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		files[configFile] += fmt.Sprintf("%s = %q\n", name, settings[name])
	}
	files[accountsFile] = s.accounts()
	return files
}

// accounts is run before the first connection is accepted, so that none is ever without a password.
func (s *Server) accounts() string {
	demand := "NONE"
	if tls := s.options.TLS; tls != nil && len(tls.CA) > 0 {
		demand = "X509"
	} else if tls != nil {
		demand = "SSL"
	}
	return fmt.Sprintf(`SET sql_log_bin = 0;
DROP USER IF EXISTS root@localhost;
CREATE USER %[1]s IDENTIFIED BY '%[2]s';
GRANT ALL ON *.* TO %[1]s WITH GRANT OPTION;
CREATE USER %[3]s IDENTIFIED BY '%[4]s' REQUIRE %[5]s;
GRANT ALL ON `+"`db%%`"+`.* TO %[3]s;
`, adminUser, s.adminPassword, ownerUser, s.ownerPassword, demand)
}
