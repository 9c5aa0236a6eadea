package postgres

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// relay is often given the DATABASE_URL of the app beside it. Frameworks write their own
// schemes and options into that, and pgx sends any option that it does not know to the
// server as a setting.
var (
	// pgx takes any other text for a list of settings, and may connect to the default server.
	scheme = regexp.MustCompile(`^\s*(jdbc:)?(postgres|postgresql|postgis|pgsql|psql|ecto)(\+\w+)?://`)

	// A password with a bare / ? or # ends the host early.
	strayAt = regexp.MustCompile(`^[a-z]+://[^/?#]*[/?#].*@`)

	// An option that protects the connection is never passed over.
	protectiveOption = regexp.MustCompile(`(?i)^(ssl|gss|channel_?binding|require_?(ssl|auth|peer))`)

	// JDBC and Doctrine write their options in camel case.
	camelCase = regexp.MustCompile(`^[A-Za-z]*[a-z][A-Z][A-Za-z]*$`)

	// appOptions concern only the app's own driver, pool or tables.
	appOptions = strings.Fields(`
		schema connection_limit pool_timeout socket_timeout pgbouncer statement_cache_size
		max_connection_lifetime max_idle_connection_lifetime
		pool pool_size max_connections timeout checkout_timeout idle_timeout reaping_frequency reconnect
		encoding charset prepared_statements advisory_locks schema_search_path min_messages statement_limit
		conn_max_age conn_health_checks atomic_requests autocommit disable_server_side_cursors server_side_binding
		prepared_statement_cache_size prepare_threshold async_fallback stringtype uselibpqcompat
		keepalives keepalives_idle keepalives_interval keepalives_count fallback_application_name`)

	// usualSettings are the server's, and need no warning.
	usualSettings = strings.Fields(`application_name options search_path timezone client_encoding statement_timeout synchronous_commit`)

	// respelled are other drivers' ways to ask for TLS, or for nothing.
	respelled = map[string]string{
		"ssl=true": "sslmode=verify-full", "ssl=1": "sslmode=verify-full", "ssl=false": "sslmode=disable", "ssl=0": "sslmode=disable",
		"ssl=require": "sslmode=require", "ssl=verify-full": "sslmode=verify-full", "sslmode=no-verify": "sslmode=require",
		"gssencmode=disable": "", "gssencmode=prefer": "",
	}
)

// CheckURL says what a start would find wrong with storage.postgres_url, without connecting.
// Only the server knows all its settings, so an option that may not be one draws a warning.
func CheckURL(url string) (warnings []string, err error) {
	cfg, err := readURL(url)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.ConnConfig.RuntimeParams)) {
		if !slices.Contains(usualSettings, strings.ToLower(name)) {
			warnings = append(warnings, fmt.Sprintf(
				"storage.postgres_url has the option %.60q: remove it unless it is a setting of the server, which would refuse the connection", name))
		}
	}
	return warnings, nil
}

// errBadURL stands in for pgx's error, which quotes the URL, and can only guess where a
// malformed one has its password.
var errBadURL = errors.New("storage.postgres_url is not valid: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
	"percent-encode any of @ / ? # % in the password, and check its options and the files they name")

func readURL(url string) (*pgxpool.Config, error) {
	if !scheme.MatchString(url) {
		return nil, errBadURL
	}
	url = scheme.ReplaceAllLiteralString(url, "postgres://")
	if strayAt.MatchString(url) {
		return nil, errBadURL
	}
	base, query, _ := strings.Cut(url, "?")
	options := ownOptions(query)
	cfg := parseWith(base, options)
	if cfg == nil {
		for i, option := range options {
			if parseWith(base, slices.Concat(options[:i], options[i+1:])) != nil {
				name, _, _ := strings.Cut(option, "=")
				return nil, fmt.Errorf("storage.postgres_url is not valid: correct or remove its option %.60q, and check any file that it names", name)
			}
		}
		return nil, errBadURL
	}
	for name := range cfg.ConnConfig.RuntimeParams {
		if protectiveOption.MatchString(name) {
			return nil, fmt.Errorf("storage.postgres_url has the option %.60q, which relay cannot honour: "+
				"remove it, and ask for TLS with sslmode, sslrootcert, sslcert and sslkey", name)
		}
	}
	return cfg, nil
}

// ownOptions returns those of a query's options that concern relay, as pgx spells them.
func ownOptions(query string) (options []string) {
	for option := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(option, "=")
		if spelling, ok := respelled[option]; ok {
			option = spelling
		}
		isApps := slices.Contains(appOptions, strings.ToLower(name)) || camelCase.MatchString(name) && !protectiveOption.MatchString(name)
		isOverruled := name == "ssl" && strings.Contains("&"+query, "&sslmode=")
		if option != "" && !isApps && !isOverruled {
			options = append(options, option)
		}
	}
	return options
}

// parseWith returns nil if pgx refuses the URL or misreads it.
func parseWith(base string, options []string) *pgxpool.Config {
	cfg, err := pgxpool.ParseConfig(base + "?" + strings.Join(options, "&"))
	if err != nil || isMisread(cfg.ConnConfig) {
		return nil
	}
	return cfg
}

// isMisread reports whether some of the password may have been taken for the
// name of a host, a user, a database or a setting, all of which errors show.
func isMisread(cfg *pgx.ConnConfig) bool {
	names := cfg.Host + strings.Join(slices.Collect(maps.Keys(cfg.RuntimeParams)), "")
	return strings.Contains(names, "@") ||
		strings.Contains(cfg.Host+cfg.User+cfg.Database, "=") || // as in /db&password=…
		strings.Contains(cfg.User, ":") && cfg.Password == "" // USER:PASSWORD was encoded as one
}
