package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	krbconfig "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// Login says how a client proves to the brokers who it is.
type Login struct {
	Mechanism, User, Password string
	// TokenURL gives a token for the user and the password, as OAuth's client credentials, perhaps within a Scope.
	TokenURL, Scope string
	// A Keytab stands in for the password of a Kerberos user. Service is the brokers' name, and Krb5Config the file that names the realm's servers.
	Keytab, Service, Krb5Config string
}

// SASL returns the login's mechanism. It asks no server yet.
func (l Login) SASL() (sasl.Mechanism, error) {
	mechanism := strings.ToLower(l.Mechanism)
	switch {
	case mechanism != "oauthbearer" && l.TokenURL+l.Scope != "":
		return nil, errors.New("token_url and scope are only for oauthbearer")
	case mechanism != "gssapi" && l.Keytab+l.Service+l.Krb5Config != "":
		return nil, errors.New("keytab, service and krb5_config are only for gssapi")
	}
	switch mechanism {
	case "plain":
		return plain.Auth{User: l.User, Pass: l.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha512Mechanism(), nil
	case "oauthbearer":
		return l.byToken()
	case "gssapi":
		return l.byKerberos()
	}
	return nil, fmt.Errorf("unknown mechanism %q%s", l.Mechanism,
		suggest.Hint(l.Mechanism, []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "gssapi"}))
}

func (l Login) byToken() (sasl.Mechanism, error) {
	if l.TokenURL == "" {
		return nil, errors.New("oauthbearer needs a token_url")
	}
	credentials := clientcredentials.Config{ClientID: l.User, ClientSecret: l.Password, TokenURL: l.TokenURL, Scopes: strings.Fields(l.Scope)}
	tokens := credentials.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: requestTimeout}))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := tokens.Token() // the same one, until it expires
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("no token for Kafka: %w", err)
		}
		return oauth.Auth{Token: token.AccessToken}, nil
	}), nil
}

func (l Login) byKerberos() (sasl.Mechanism, error) {
	realms, err := krbconfig.Load(cmp.Or(l.Krb5Config, "/etc/krb5.conf"))
	if _, onlyUnknownSettings := errors.AsType[krbconfig.UnsupportedDirective](err); err != nil && !onlyUnknownSettings {
		return nil, fmt.Errorf("krb5_config: %w", err)
	}
	user, realm, _ := strings.Cut(l.User, "@")
	realm = cmp.Or(realm, realms.LibDefaults.DefaultRealm)
	// Active Directory does not know the exchange that this leaves out.
	setting := client.DisablePAFXFAST(true)
	principal := client.NewWithPassword(user, realm, l.Password, realms, setting)
	if l.Password == "" {
		keys, err := keytab.Load(l.Keytab)
		if err != nil {
			return nil, fmt.Errorf("keytab: %w", err)
		}
		principal = client.NewWithKeytab(user, realm, keys, realms, setting)
	}
	return kerberos.Auth{Client: principal, Service: cmp.Or(l.Service, "kafka")}.AsMechanism(), nil
}
