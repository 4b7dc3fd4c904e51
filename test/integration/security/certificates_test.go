package security_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// identity is a certificate for 127.0.0.1 with its key, in memory and in PEM files.
type identity struct {
	tls.Certificate
	certFile, keyFile string
	bothFile          string // the form that Kafka takes
}

// issue returns an identity that the authority has signed, or a new authority if that is nil.
func issue(t *testing.T, folder, name string, authority *identity) *identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: authority == nil, BasicConstraintsValid: true,
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if authority != nil {
		signer = authority.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, &key.PublicKey, signer.PrivateKey)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(t, err)

	write := func(extension string, content []byte) string {
		path := filepath.Join(folder, name+extension)
		require.NoError(t, os.WriteFile(path, content, 0o644))
		return path
	}
	return &identity{pair, write(".crt", certPEM), write(".key", keyPEM), write(".pem", append(keyPEM, certPEM...))}
}
