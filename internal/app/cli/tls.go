package cli

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
)

// newTLSConfig trusts the certificates in caFile, or without one the system's. It
// also trusts ownFile, the certificate that the local relay is configured with, and
// expects a name from it, since that seldom names the address which is dialled.
// It returns nil if there is neither file.
func newTLSConfig(caFile, ownFile string) (config *tls.Config, err error) {
	if caFile == "" && ownFile == "" {
		return nil, nil
	}
	config = &tls.Config{RootCAs: x509.NewCertPool()}
	if caFile != "" {
		_, err = trust(config.RootCAs, caFile)
	} else {
		config.RootCAs, err = x509.SystemCertPool()
	}
	if err != nil || ownFile == "" {
		return config, err
	}
	own, err := trust(config.RootCAs, ownFile)
	if err != nil {
		return nil, err
	}
	if len(own.DNSNames) > 0 {
		config.ServerName = strings.Replace(own.DNSNames[0], "*", "relay", 1)
	} else if len(own.IPAddresses) > 0 {
		config.ServerName = own.IPAddresses[0].String()
	}
	return config, nil
}

// trust adds a PEM file's certificates to roots, and returns the first.
func trust(roots *x509.CertPool, path string) (*x509.Certificate, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the certificates to trust: %w", err)
	}
	roots.AppendCertsFromPEM(text)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if first, err := x509.ParseCertificate(block.Bytes); err == nil {
			return first, nil
		}
	}
	return nil, fmt.Errorf("%s holds no PEM certificate", path)
}
