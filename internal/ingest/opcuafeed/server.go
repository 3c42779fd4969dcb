package opcuafeed

import (
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/gopcua/opcua"
	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
)

const answerTime = 10 * time.Second

// The securities of a session.
const (
	NoSecurity = "none"
	Sign       = "sign"
	Encrypt    = "encrypt"
)

// Server says where a server is, and how each side knows the other.
type Server struct {
	URL, Security string
	// Cert and Key are the files of this client. Trusted has the server's certificate, or that of its authority.
	Cert, Key, Trusted string
	// A user has a Password, or a certificate. Without either, the session is anonymous.
	User, Password, UserCert, UserKey string
}

// soundPolicies leaves out those that rest on SHA-1.
var soundPolicies = []string{ua.SecurityPolicyURIBasic256Sha256, ua.SecurityPolicyURIAes128Sha256RsaOaep, ua.SecurityPolicyURIAes256Sha256RsaPss}

// credentials is a server's settings, with their files read.
type credentials struct {
	Server
	options []opcua.Option
	login   ua.UserTokenType
	trusted []*x509.Certificate
}

// Check reports whether the files can be used.
func (s Server) Check() error {
	_, err := s.load()
	return err
}

func (s Server) load() (c *credentials, err error) {
	c = &credentials{Server: s, options: []opcua.Option{
		opcua.ApplicationName("ingestd"), opcua.SessionName("ingestd"), opcua.AutoReconnect(false), opcua.DialTimeout(answerTime), opcua.RequestTimeout(answerTime),
		opcua.SessionTimeout(time.Minute), // servers have few sessions, and each cut connection leaves one behind
	}}
	if s.Security != NoSecurity {
		cert, key, err := loadPair(s.Cert, s.Key)
		if err != nil {
			return nil, fmt.Errorf("cert: %w", err)
		} else if c.trusted, err = loadCertificates(s.Trusted); err != nil {
			return nil, fmt.Errorf("server_cert: %w", err)
		}
		c.options = append(c.options, opcua.Certificate(cert), opcua.PrivateKey(key))
	}
	switch {
	case s.UserCert != "":
		cert, key, err := loadPair(s.UserCert, s.UserKey)
		if err != nil {
			return nil, fmt.Errorf("user_cert: %w", err)
		}
		c.login, c.options = ua.UserTokenTypeCertificate, append(c.options, opcua.AuthCertificate(cert), opcua.AuthPrivateKey(key))
	case s.User != "":
		c.login, c.options = ua.UserTokenTypeUserName, append(c.options, opcua.AuthUsername(s.User, s.Password))
	default:
		c.login, c.options = ua.UserTokenTypeAnonymous, append(c.options, opcua.AuthAnonymous())
	}
	return c, nil
}

func loadPair(certFile, keyFile string) ([]byte, *rsa.PrivateKey, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, nil, err
	}
	key, isRSA := pair.PrivateKey.(*rsa.PrivateKey)
	if !isRSA {
		return nil, nil, errors.New("OPC UA needs an RSA key")
	}
	return pair.Certificate[0], key, nil
}

// loadCertificates reads PEM, or DER as most servers export it.
func loadCertificates(file string) ([]*x509.Certificate, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var der []byte
	for part, rest := pem.Decode(content); part != nil; part, rest = pem.Decode(rest) {
		if part.Type == "CERTIFICATE" {
			der = append(der, part.Bytes...)
		}
	}
	if der == nil {
		der = content
	}
	return x509.ParseCertificates(der)
}

// checkServer takes a certificate that is itself trusted, or that a trusted authority has signed for the host that was dialled.
func (c *credentials) checkServer(presented []byte, host string) error {
	chain, err := x509.ParseCertificates(presented)
	if err != nil || len(chain) == 0 {
		return errors.New("it has no valid certificate")
	} else if slices.ContainsFunc(c.trusted, chain[0].Equal) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, each := range c.trusted {
		options.Roots.AddCert(each)
	}
	for _, each := range chain[1:] {
		options.Intermediates.AddCert(each)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("its certificate, of %.100q, is not the one in server_cert, nor signed by that: %w", chain[0].Subject.String(), err)
	}
	return nil
}

// connect goes on with an earlier session if one is given and the server still has it, and otherwise opens a new one.
// It dials the URL itself, whatever address the server gives for its endpoints.
func (c *credentials) connect(ctx context.Context, earlier *opcua.Session) (*opcua.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*answerTime)
	defer cancel()
	endpoints, err := opcua.GetEndpoints(ctx, c.URL, opcua.DialTimeout(answerTime), opcua.RequestTimeout(answerTime))
	if err != nil {
		return nil, err
	}
	mode := map[string]ua.MessageSecurityMode{NoSecurity: ua.MessageSecurityModeNone, Sign: ua.MessageSecurityModeSign, Encrypt: ua.MessageSecurityModeSignAndEncrypt}[c.Security]
	endpoints = slices.DeleteFunc(endpoints, func(e *ua.EndpointDescription) bool {
		return e.SecurityMode != mode || c.Security != NoSecurity && !slices.Contains(soundPolicies, e.SecurityPolicyURI) ||
			!slices.ContainsFunc(e.UserIdentityTokens, func(policy *ua.UserTokenPolicy) bool { return policy.TokenType == c.login })
	})
	if len(endpoints) == 0 {
		return nil, fmt.Errorf("it offers no endpoint with the security %q for this kind of user: see security, user and user_cert", c.Security)
	}
	endpoint := slices.MaxFunc(endpoints, func(a, b *ua.EndpointDescription) int { return cmp.Compare(a.SecurityLevel, b.SecurityLevel) })
	if c.Security != NoSecurity {
		if err := c.checkServer(endpoint.ServerCertificate, hostOf(c.URL)); err != nil {
			return nil, err
		}
	}
	options := append(slices.Clip(c.options), opcua.SecurityFromEndpoint(endpoint, c.login))
	client, err := opcua.NewClient(c.URL, options...)
	if err == nil && earlier != nil {
		if client.Dial(ctx) == nil && client.ActivateSession(ctx, earlier) == nil && client.UpdateNamespaces(ctx) == nil {
			return client, nil
		}
		_, _ = client.DetachSession(ctx) // it never fails
		hangUp(ctx, client)
		client, err = opcua.NewClient(c.URL, options...)
	}
	if err != nil {
		return nil, err
	}
	return client, client.Connect(ctx)
}

func hostOf(address string) string {
	parsed, _ := url.Parse(address) // the config has checked it
	return parsed.Hostname()
}

// hangUp waits only a moment for a server that may be gone.
func hangUp(ctx context.Context, client *opcua.Client) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = client.Close(ctx) // it always succeeds
}

// call sends a request whose response is of a known type.
func call[Response ua.Response](ctx context.Context, client *opcua.Client, request ua.Request) (response Response, err error) {
	err = client.Send(ctx, request, func(answer ua.Response) error {
		var expected bool
		if response, expected = answer.(Response); !expected {
			return fmt.Errorf("it answered with a %T", answer)
		}
		return nil
	})
	return response, err
}

// mostAtOnce is how many nodes one request is about. PLCs limit that.
const mostAtOnce = 200

var errMiscounted = errors.New("it answered for other nodes than were asked about")

// readAll returns one attribute of each of some nodes.
func readAll(ctx context.Context, client *opcua.Client, ids []*ua.NodeID, attribute ua.AttributeID) (values []*ua.DataValue, err error) {
	for some := range slices.Chunk(ids, mostAtOnce) {
		request := &ua.ReadRequest{}
		for _, node := range some {
			request.NodesToRead = append(request.NodesToRead, &ua.ReadValueID{NodeID: node, AttributeID: attribute})
		}
		response, err := client.Read(ctx, request)
		if err != nil {
			return nil, err
		} else if len(response.Results) != len(some) {
			return nil, errMiscounted
		}
		values = append(values, response.Results...)
	}
	return values, nil
}

// contentOf returns what a value holds, or nil.
func contentOf(value *ua.DataValue) any {
	if value == nil || value.Value == nil {
		return nil
	}
	return value.Value.Value()
}

// unitsOf returns the engineering unit of each of some nodes, or "".
func unitsOf(ctx context.Context, client *opcua.Client, ids []*ua.NodeID) ([]string, error) {
	var properties []*ua.NodeID
	var owners []int
	for first := 0; first < len(ids); first += mostAtOnce {
		request := &ua.TranslateBrowsePathsToNodeIDsRequest{}
		for _, node := range ids[first:min(first+mostAtOnce, len(ids))] {
			step := &ua.RelativePathElement{ReferenceTypeID: ua.NewNumericNodeID(0, id.HasProperty), IncludeSubtypes: true, TargetName: &ua.QualifiedName{Name: "EngineeringUnits"}}
			request.BrowsePaths = append(request.BrowsePaths, &ua.BrowsePath{StartingNode: node, RelativePath: &ua.RelativePath{Elements: []*ua.RelativePathElement{step}}})
		}
		response, err := call[*ua.TranslateBrowsePathsToNodeIDsResponse](ctx, client, request)
		if errors.Is(err, ua.StatusBadServiceUnsupported) {
			break
		} else if err != nil {
			return nil, err
		}
		for i, result := range response.Results[:min(len(response.Results), len(request.BrowsePaths))] {
			if len(result.Targets) > 0 {
				properties, owners = append(properties, result.Targets[0].TargetID.NodeID), append(owners, first+i)
			}
		}
	}
	values, err := readAll(ctx, client, properties, ua.AttributeIDValue)
	units := make([]string, len(ids))
	for i, value := range values {
		if object, _ := contentOf(value).(*ua.ExtensionObject); object != nil {
			if unit, _ := object.Value.(*ua.EUInformation); unit != nil && unit.DisplayName != nil {
				units[owners[i]] = unit.DisplayName.Text
			}
		}
	}
	return units, err
}
