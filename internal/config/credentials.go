package config

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"relay/internal/job"
)

func readHeaders(t *table) map[string]string {
	if t.values == nil {
		return nil
	}
	headers, spelled := map[string]string{}, map[string]string{}
	for _, name := range t.keys() {
		headers[name] = t.text(name, "")
		switch other := spelled[strings.ToLower(name)]; {
		case !httpguts.ValidHeaderFieldName(name):
			t.fail(name, "is not a valid header name")
		case !job.IsForwarded([]byte(name)):
			t.fail(name, "is a header that relay sets itself; remove it")
		case other != "":
			t.fail(name, "is the same header as %s; keep one of them", other)
		case !httpguts.ValidHeaderFieldValue(headers[name]):
			t.fail(name, "holds a line break or another control character")
		}
		spelled[strings.ToLower(name)] = name
	}
	return headers
}

func readOAuth2(t *table) *OAuth2 {
	if t.values == nil {
		return nil
	}
	defer t.rejectUnknown()
	return &OAuth2{
		TokenURL:     t.url("token_url").String(),
		ClientID:     t.required("client_id"),
		ClientSecret: t.required("client_secret"),
		Scopes:       t.texts("scopes", nil),
		Params:       readTokenParams(t.table("params")),
	}
}

func readTokenParams(t *table) map[string]string {
	if t.values == nil {
		return nil
	}
	params := map[string]string{}
	for _, name := range t.keys() {
		params[name] = t.text(name, "")
	}
	t.forbid("client_id", "belongs in oauth2.client_id")
	t.forbid("client_secret", "belongs in oauth2.client_secret")
	t.forbid("scope", "belongs in oauth2.scopes, as a list")
	return params
}

// readSigningKeys reads signing_secret, which is one secret or a list of them.
func readSigningKeys(t *table) (keys [][]byte) {
	const name = "signing_secret"
	var secrets []string
	if _, isList := t.values[name].([]any); isList {
		secrets = t.texts(name, nil)
		if len(secrets) == 0 {
			t.fail(name, "is empty; give it a secret or remove it")
		}
	} else if secret := t.text(name, ""); secret != "" {
		secrets = []string{secret}
	}
	for _, secret := range secrets {
		encoded, hasPrefix := strings.CutPrefix(secret, "whsec_")
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if !hasPrefix || err != nil || len(key) == 0 {
			t.fail(name, "must be whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 32)")
		}
		keys = append(keys, key)
	}
	return keys
}

func readTLS(t *table) *tls.Config {
	if t.values == nil {
		return nil
	}
	defer t.rejectUnknown()
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities, ok := t.file("ca_file"); ok {
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(authorities) {
			t.fail("ca_file", "holds no certificate in PEM form")
		}
	}
	if pair := readKeyPair(t); pair != nil {
		cfg.Certificates = []tls.Certificate{*pair}
	}
	return cfg
}

// readListenerTLS reads the tls table of one of relay's ports.
func readListenerTLS(t *table) *tls.Certificate {
	if t.values == nil {
		return nil
	}
	defer t.rejectUnknown()
	pair := readKeyPair(t)
	if len(t.values) == 0 {
		t.fail("cert_file", "is required, and so is key_file")
	}
	return pair
}

func readKeyPair(t *table) *tls.Certificate {
	cert, hasCert := t.file("cert_file")
	key, hasKey := t.file("key_file")
	switch {
	case hasCert && hasKey:
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			t.fail("cert_file", "and key_file are not a certificate and its key in PEM form: %v", err)
		}
		return &pair
	case hasCert:
		t.fail("key_file", "is required with cert_file")
	case hasKey:
		t.fail("cert_file", "is required with key_file")
	}
	return nil
}

func readEncryptionKeys(t *table) (keys [][32]byte) {
	const name = "encryption_keys"
	for i, text := range t.texts(name, nil) {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		switch {
		case err != nil || len(key) != 32:
			t.fail(name, "item %d is not 32 bytes in base64; make a key with: openssl rand -base64 32", i+1)
		case slices.Contains(keys, [32]byte(key)):
			t.fail(name, "item %d is the same as an earlier one; list each key once", i+1)
		default:
			keys = append(keys, [32]byte(key))
		}
	}
	return keys
}
