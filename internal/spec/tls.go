package spec

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
)

func (t *TLS) startPathsAt(folder string) {
	if t == nil {
		return
	}
	for _, file := range []*string{&t.CAFile, &t.CertFile, &t.KeyFile} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(folder, *file)
		}
	}
}

// Config reads the files. Without TLS it returns nil. There is no way to skip verification.
func (t *TLS) Config() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		authorities, err := readPEM(t.CAFile)
		if err != nil {
			return nil, Invalid("ca_file must hold certificates in PEM: %v", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, Invalid("ca_file: %s holds no PEM certificate; convert a JKS, PKCS #12 or DER file to PEM", t.CAFile)
		}
	}
	if t.CertFile != "" {
		certificate, certErr := readPEM(t.CertFile)
		key, keyErr := readPEM(t.KeyFile)
		pair, pairErr := tls.X509KeyPair(certificate, key)
		if err := cmp.Or(certErr, keyErr, pairErr); err != nil {
			return nil, Invalid("cert_file and key_file must be a certificate and its unencrypted key, in PEM: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func readPEM(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := readText(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
