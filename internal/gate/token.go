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
)

const longestToken, longestClaim = 8 << 10, 256

// Claims is what a command token says.
type Claims struct {
	jwt.RegisteredClaims
	Topic    string `json:"topic"`
	BodyHash string `json:"body_sha256"`
	Proposal string `json:"proposal,omitempty"`
}

func hashOf(data []byte) string {
	hash := sha256.Sum256(data)
	return hex.EncodeToString(hash[:])
}

// Mint returns a token for one command to one gate.
func Mint(key ed25519.PrivateKey, gate string, command *Command, proposal string, lifetime time.Duration) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, Claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Audience: []string{gate}, Subject: command.Key, ID: rand.Text(), ExpiresAt: jwt.NewNumericDate(time.Now().Add(lifetime)),
		},
		Topic: command.Topic, BodyHash: hashOf(command.Body), Proposal: proposal,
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
	var set jwt.VerificationKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, key)
	}
	claims := &Claims{}
	_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return set, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithoutClaimsValidation())
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return nil, errors.New("the token is not a JWT with a number as exp and text as its other claims; `ingestd token` mints one")
	case err != nil:
		return nil, errors.New("the token is not signed with EdDSA by one of gate.token_keys")
	case max(len(claims.ID), len(claims.Proposal)) > longestClaim:
		return nil, fmt.Errorf("the token's jti and proposal have at most %d bytes each", longestClaim)
	}
	return claims, nil
}

// checkFor checks that the claims are for that gate and that command, and have not expired.
func (c *Claims) checkFor(gate string, command *Command) error {
	switch err := jwt.NewValidator(jwt.WithExpirationRequired(), jwt.WithAudience(gate)).Validate(c); {
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return fmt.Errorf("the token is for another gate than %s", gate)
	case err != nil:
		return err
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
