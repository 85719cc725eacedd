package endpoint_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/store/endpoint"
)

// marker stands for the secret letters of a password. It survives escaping and folding, and occurs nowhere else.
const marker = "zqzq"

func joined(pieces ...string) *rapid.Generator[string] {
	join := func(chosen []string) string { return strings.Join(chosen, "") }
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 8), join)
}

func awkward() *rapid.Generator[string] {
	return joined(marker, marker, "1", "@", ":", "/", "?", "#", "%", "%41", "&", "=", "+", " ", ";", ",",
		"(", ")", "tcp", "[", "]", `\`, `"`, "é", "://", "\n")
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func checkNoPassword(t *rapid.T, text string) {
	parsed, err := endpoint.Parse(text, endpoint.TLS{})
	shown := printed(parsed) + fmt.Sprint(err)
	if err == nil && parsed.Kind() == endpoint.PostgreSQL {
		// pgx names the user, the host and the database when it cannot connect.
		if config, err := pgconn.ParseConfig(parsed.PostgresURL()); err != nil {
			shown += parsed.RedactError(err).Error()
		} else {
			shown += config.User + config.Host + config.Database
		}
	}
	if strings.Contains(shown, marker) {
		t.Fatalf("%q shows as %s", text, shown)
	}
}

func TestNoPasswordSurvivesHoweverItIsWritten(t *testing.T) {
	forms := rapid.SampledFrom([]string{
		"postgres://u:%s@h/d", "postgresql://u:%s@h", "postgres://u:%s@h:1,i:2/d?sslmode=bad",
		"postgres://:%s@/", "postgres://u:%s@h:port/d",
		"postgres:/u:%s@h", "postgre://u:%s@h", "mysql://u:%s@tcp(h)/d", "u:%s@h", "host=h password=%s",
		"postgres://h/d?password=%s", "postgres://h?sslpassword=%s&sslmode=bad", "postgres://u@h/d?PASSWORD=%s",
		"sqlite://a.db?_auth_pass=%s", "mysql://u:%s@tcp(h)", "mysql://u:%s@h/d", "mysql://u:%s@tcp(h)/d?timeout=bad",
		"mysql://u:%s@unix(/s)", "mysql://u@tcp(h)/d?password=%s",
	})
	rapid.Check(t, func(t *rapid.T) {
		// A case is cheap, and the dangerous ones are rare.
		for range 50 {
			form, password := forms.Draw(t, "form"), awkward().Draw(t, "password")
			checkNoPassword(t, fmt.Sprintf(form, password))
			checkNoPassword(t, fmt.Sprintf(form, escape(password)))
		}
	})
}

func TestEscapedPartsReachTheDriverUnchanged(t *testing.T) {
	// libpq trims spaces.
	part := rapid.Map(awkward(), func(text string) string { return "A" + text + "B" })
	rapid.Check(t, func(t *rapid.T) {
		user, password := part.Draw(t, "user"), part.Draw(t, "password")
		database, option := part.Draw(t, "database"), part.Draw(t, "option")
		port := rapid.Uint16Min(1).Draw(t, "port")
		text := fmt.Sprintf("postgres://%s:%s@h:%d/%s?application_name=%s",
			escape(user), escape(password), port, escape(database), escape(option))
		parsed, err := endpoint.Parse(text, endpoint.TLS{})
		if err != nil {
			t.Fatal(err)
		}
		config, err := pgconn.ParseConfig(parsed.PostgresURL())
		if err != nil {
			t.Fatal(err)
		}
		got := [...]string{config.User, config.Password, config.Host, config.Database, config.RuntimeParams["application_name"]}
		if want := [...]string{user, password, "h", strings.ToLower(database), option}; got != want || config.Port != port {
			t.Fatalf("the driver got %q and port %d, want %q and %d", got, config.Port, want, port)
		}
		again, err := endpoint.Parse(parsed.PostgresURL(), endpoint.TLS{})
		if err != nil || again.PostgresURL() != parsed.PostgresURL() {
			t.Fatalf("%q reads back as %q, %v", parsed.PostgresURL(), again.PostgresURL(), err)
		}
	})
}

func TestAnyMySQLPasswordReachesTheDriverUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := awkward().Draw(t, "password") + rapid.SampledFrom([]string{"", "?strict=1", "&password="}).Draw(t, "end")
		parsed, err := endpoint.Parse("mysql://u:"+password+"@tcp(h:1)/d?timeout=1s", endpoint.TLS{})
		if err != nil {
			t.Fatal(err)
		}
		config, err := parsed.MySQLConfig()
		if err != nil || config.Passwd != password || parsed.String() != "mysql://u@tcp(h:1)/d" {
			t.Fatalf("got %s with %+v and %v", parsed, config, err)
		}
	})
}

func TestSQLiteParametersNeverChangeTheFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := "/d" + joined("a", "/b", " c", "%", "%20", "#", "&", "é", "@", "?").Draw(t, "path")
		query := joined("_journal=WAL&", "cache=shared&", "mode=rwc&", "_synchronous=OFF&", "_pragma=x(%)&").Draw(t, "query")
		texts := []string{"sqlite://file:" + (&url.URL{Path: path}).EscapedPath() + "?" + query}
		if !strings.Contains(path, "?") {
			texts = append(texts, "sqlite://"+path, "sqlite://"+path+"?"+query)
		}
		for _, text := range texts {
			if parsed, err := endpoint.Parse(text, endpoint.TLS{}); err != nil || parsed.SQLitePath() != path {
				t.Fatalf("%q gives %q, %v", text, parsed.SQLitePath(), err)
			}
		}
	})
}

func TestAnyTextIsRefusedOrNamesOneDatabase(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scheme := rapid.SampledFrom([]string{"", "sqlite://", "sqlite://file:", "postgres://"}).Draw(t, "scheme")
		parsed, err := endpoint.Parse(scheme+rapid.OneOf(rapid.String(), awkward()).Draw(t, "rest"), endpoint.TLS{})
		oneKind := (parsed.SQLitePath() == "") != (parsed.PostgresURL() == "")
		if err == nil && (!oneKind || !strings.HasPrefix(parsed.String(), string(parsed.Kind())+"://")) {
			t.Fatalf("got %q, with path %q and URL %q", parsed, parsed.SQLitePath(), parsed.PostgresURL())
		}
	})
}
