package pipeline

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/spec"
)

// openConnect returns nil where there is no REST API to call.
func openConnect(c spec.Connect) (*connectors.Client, error) {
	if c.URL == "" || c.External {
		return nil, nil
	}
	tls, err := c.TLS.Config()
	if err != nil {
		return nil, fmt.Errorf("connect.tls.%w", err)
	}
	return connectors.NewClient(connectors.Endpoint{
		URL: string(c.URL), TLS: tls,
		User: c.Auth.User, Password: string(c.Auth.Password), Token: string(c.Auth.Token),
		SendSecrets: slices.Contains(c.Accept, connectors.LiteralPassword),
	})
}

// kafkaSecurity returns the options for the file's TLS and SASL.
func kafkaSecurity(k spec.Kafka) ([]kgo.Opt, error) {
	var options []kgo.Opt
	if k.TLS != nil {
		tls, err := k.TLS.Config()
		if err != nil {
			return nil, fmt.Errorf("tls.%w", err)
		}
		options = append(options, kgo.DialTLSConfig(tls))
	}
	if k.SASL != nil {
		options = append(options, kgo.SASL(mechanism(*k.SASL)))
	}
	return options, nil
}

func mechanism(login spec.SASL) sasl.Mechanism {
	user, password := login.User, string(login.Password)
	switch login.Mechanism {
	case spec.ScramSHA256:
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case spec.ScramSHA512:
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	default:
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	}
}
