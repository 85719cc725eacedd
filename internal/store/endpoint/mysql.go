package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"

	gomysql "github.com/go-sql-driver/mysql"
)

// What a bare mysql:// means to kine, without and with TLS files.
const (
	defaultSocket = "root@unix(/var/run/mysqld/mysqld.sock)/"
	defaultHost   = "root@tcp(127.0.0.1)/"
)

// errMalformedMySQL says nothing of the text, since there is no telling where the password is.
var errMalformedMySQL = errors.New("the MySQL endpoint is not valid; use mysql://USER:PASSWORD@tcp(HOST:PORT)/DATABASE?NAME=VALUE " +
	"with one host, or unix(PATH) for tcp(...); write the password as it is, and in a parameter write / as %2F and @ as %40")

var (
	// dataSource is stricter than the driver, which would take part of a password for a network or a database, and quote it.
	dataSource = regexp.MustCompile(`^(?s:[^:/?(]*(:.*)?@)?(tcp[46]?(\([^@/(),\s]*\))?|unix(\([^@()]*\))?)?/[^@/?]*(\?[^@/]*)?$`)
	// The driver sends a parameter that it does not know to the server, as a variable to set. It panics at strict.
	badParameter = regexp.MustCompile(`(?i)[?&](user|pass|passwd|password|pwd|strict|sslmode|ssl-mode)=[^/]*$`)
)

// mysqlSettings is what it takes to connect.
type mysqlSettings struct {
	driver *gomysql.Config
	files  TLS
}

func parseMySQL(address string, files TLS) (Endpoint, error) {
	if files.Given() {
		address = cmp.Or(address, defaultHost)
	}
	if address = cmp.Or(address, defaultSocket); !dataSource.MatchString(address) {
		return Endpoint{}, errMalformedMySQL
	}
	if match := badParameter.FindStringSubmatch(address); match != nil {
		return Endpoint{}, fmt.Errorf("the MySQL endpoint takes no parameter %s; "+
			"use mysql://USER:PASSWORD@tcp(HOST:PORT)/DATABASE, with tls=true or --ca-file for TLS", match[1])
	}
	config, err := gomysql.ParseDSN(address)
	if err != nil {
		return Endpoint{}, fmt.Errorf("correct the MySQL endpoint: %w", err)
	}
	config.DBName = cmp.Or(config.DBName, defaultDatabase)
	shown := gomysql.NewConfig()
	shown.User, shown.Net, shown.Addr, shown.DBName = config.User, config.Net, config.Addr, config.DBName
	settings := func() mysqlSettings { return mysqlSettings{driver: config.Clone(), files: files} }
	return Endpoint{kind: MySQL, mysql: settings, redacted: "mysql://" + shown.FormatDSN()}, nil
}

// MySQLConfig returns the settings to connect with, having read the TLS files. It is only for MySQL.
func (e Endpoint) MySQLConfig() (*gomysql.Config, error) {
	settings := e.mysql()
	config, files := settings.driver, settings.files
	if !files.Given() {
		return config, nil
	}
	secured, err := files.Read()
	if err != nil {
		return nil, err
	}
	secured.ServerName, _, _ = net.SplitHostPort(config.Addr) // A socket has no name to check.
	if config.TLS != nil {
		secured.InsecureSkipVerify = config.TLS.InsecureSkipVerify
	}
	config.TLS, config.AllowFallbackToPlaintext = secured, false
	return config, nil
}
