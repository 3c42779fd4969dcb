package gate

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/topology"
)

const longestToken, longestClaim = 8 << 10, 256

// Claims is what a command token says.
type Claims struct {
	jwt.RegisteredClaims
	Topic    string `json:"topic"`
	BodyHash string `json:"body_sha256"`
	Proposal string `json:"proposal,omitempty"`
	// keyID is that of the key that signed the token.
	keyID string
}

// Grant is what the minter of a token says beside the command.
type Grant struct {
	Gate, Proposal string
	// By names the person or the program that approved.
	By       string
	Lifetime time.Duration
}

func hashOf(data []byte) string {
	hash := sha256.Sum256(data)
	return hex.EncodeToString(hash[:])
}

// Mint returns a token for one command to one gate.
func Mint(key ed25519.PrivateKey, command *Command, grant Grant) (string, error) {
	now := time.Now()
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, Claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Audience: []string{grant.Gate}, Subject: command.Key, ID: rand.Text(), Issuer: grant.By,
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(grant.Lifetime)),
		},
		Topic: command.Topic, BodyHash: hashOf(command.Body), Proposal: grant.Proposal,
	}).SignedString(key)
}

// parseToken returns the claims of a token that one of the keys signed. Any other token's claims could be forged, so they are never audited.
func parseToken(token string, keys []ed25519.PublicKey) (*Claims, error) {
	if token == "" {
		return nil, errors.New("there is no token: send one in the header Command-Token")
	}
	if len(token) > longestToken {
		return nil, fmt.Errorf("the token is longer than %d bytes", longestToken)
	}
	claims, err := &Claims{}, jwt.ErrTokenSignatureInvalid
	for i := 0; i < len(keys) && err != nil; i++ {
		claims = &Claims{keyID: chain.KeyID(keys[i])}
		_, err = jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return keys[i], nil },
			jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithoutClaimsValidation(),
			jwt.WithStrictDecoding()) // or one token would have several spellings, and an intent's proof is of one
	}
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return nil, errors.New("the token is not a JWT with a number as exp and text as its other claims; `ingestd token` mints one")
	case err != nil:
		return nil, errors.New("the token is not signed with EdDSA by one of gate.token_keys")
	case max(len(claims.ID), len(claims.Proposal), len(claims.Issuer)) > longestClaim:
		return nil, fmt.Errorf("the token's jti, proposal and iss have at most %d bytes each", longestClaim)
	}
	return claims, nil
}

// clockError allows for a minter whose clock is a little ahead.
const clockError = 5 * time.Second

// life counts from when the token says that it was minted, if that is earlier than now.
func (c *Claims) life() time.Duration {
	if c.IssuedAt != nil && c.IssuedAt.Before(time.Now()) {
		return c.ExpiresAt.Sub(c.IssuedAt.Time)
	}
	return time.Until(c.ExpiresAt.Time)
}

// checkFor checks that the claims are for that gate and that command, and have not expired.
func (c *Claims) checkFor(settings *Settings, command *Command) error {
	gate := settings.Name
	switch err := jwt.NewValidator(jwt.WithExpirationRequired(), jwt.WithAudience(gate)).Validate(c); {
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return fmt.Errorf("the token is for another gate than %s", gate)
	case err != nil:
		return err
	case len(c.Audience) > 1:
		return errors.New("the token is for several gates, and must name one")
	case c.life() > settings.LongestLife+clockError:
		return fmt.Errorf("the token lives for longer than %s, which is gate.max_token_life", topology.FormatDuration(settings.LongestLife))
	case c.ID == "":
		return errors.New("the token has no jti, the unique id that lets the gate accept it only once")
	case c.Topic != command.Topic:
		return fmt.Errorf("the token is for another topic, %.256q", c.Topic)
	case c.Subject != command.Key:
		return fmt.Errorf("the token is for another key, %.256q", c.Subject)
	case !strings.EqualFold(c.BodyHash, hashOf(command.Body)):
		return errors.New("the token is for another body: body_sha256 must be the hash of the exact bytes that are sent")
	}
	return nil
}
