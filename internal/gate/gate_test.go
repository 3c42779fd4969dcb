package gate

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/gate/chain"
)

func (r *rig) wantError(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got the error %v, want one that is %q", err, want)
	}
}

func TestAValidTokenIssuesItsCommandAndBothStepsAreAudited(t *testing.T) {
	r := newRig(t)
	testenv.Must(t, r.submit(r.token("first", jwt.MapClaims{"body_sha256": strings.ToUpper(hashOf([]byte(openValve)))})))
	command := commandWith("")
	token, err := Mint(spareTokenKey, command, Grant{Gate: "main", By: "the leader", Lifetime: time.Minute})
	testenv.Must(t, err)
	command.Token = token
	receipt, err := r.gate.Submit(t.Context(), command)
	testenv.Must(t, err)

	r.wantIssued("first", receipt.ID)
	r.wantDecisions(chain.Intended, chain.Issued, chain.Intended, chain.Issued)
	links, audited := r.commands(), r.decisions()
	wantClaims := chain.Claims{Principal: "ann", Gate: "main", ID: receipt.ID, Expiry: audited[3].Expiry}
	if link := links[1]; link.Claims != wantClaims || link.Chain != links[0].Chain || link.Position != 1 || link.Previous != audited[1].Command.Hash {
		t.Errorf("the second command's link is %+v", link)
	}
	if left := time.Until(time.Unix(wantClaims.Expiry, 0)); left <= 0 || left > time.Minute {
		t.Errorf("a token that was minted for a minute has %s left", left)
	}
	outcome := audited[3]
	if receipt.Offset != 1 || *outcome.Offset != 1 || *outcome.Command != receipt.Ref || outcome.Issuer != "the leader" ||
		outcome.TokenKey != chain.KeyID(publicOf(spareTokenKey)) ||
		outcome.Principal != "ann" || outcome.Key != "GV1" || outcome.TokenHash != hashOf([]byte(token)) || outcome.BodyHash != hashOf(command.Body) {
		t.Errorf("the receipt is %+v, and the audited outcome is %+v", receipt, outcome)
	}
	if r.counted[chain.Issued] != 2 {
		t.Errorf("the counted decisions are %v", r.counted)
	}
}

func TestAWrongTokenIssuesNothingAndIsAudited(t *testing.T) {
	r := newRig(t)
	publicKey := []byte(tokenKey.Public().(ed25519.PublicKey))
	cases := []struct {
		token  string
		kind   error
		reason string
	}{
		{"", ErrNoValidToken, "no token"},
		{"not.a.token", ErrNoValidToken, "not a JWT"},
		{r.token("a", jwt.MapClaims{"topic": 5}), ErrNoValidToken, "not a JWT"},
		{strings.Repeat("a", longestToken+1), ErrNoValidToken, "longer than"},
		{r.sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, claims("a", nil)), ErrNoValidToken, "not signed"},
		{r.sign(jwt.SigningMethodHS256, publicKey, claims("a", nil)), ErrNoValidToken, "not signed"},
		{r.sign(jwt.SigningMethodEdDSA, strangerKey, claims("a", nil)), ErrNoValidToken, "not signed"},
		{r.token(strings.Repeat("a", longestClaim+1), nil), ErrNoValidToken, "at most 256 bytes"},
		{r.token("a", jwt.MapClaims{"exp": time.Now().Unix() - 1}), ErrForbidden, "expired"},
		{r.token("a", jwt.MapClaims{"nbf": time.Now().Unix() + 600}), ErrForbidden, "not valid yet"},
		{r.token("a", jwt.MapClaims{"exp": nil}), ErrForbidden, "exp"},
		{r.token("a", jwt.MapClaims{"jti": nil}), ErrForbidden, "no jti"},
		{r.token("a", jwt.MapClaims{"aud": nil}), ErrForbidden, "aud"},
		{r.token("a", jwt.MapClaims{"aud": "spare"}), ErrForbidden, "another gate"},
		{r.token("a", jwt.MapClaims{"aud": []string{"main", "spare"}}), ErrForbidden, "several gates"},
		{r.token("a", jwt.MapClaims{"exp": time.Now().Add(87600 * time.Hour).Unix()}), ErrForbidden, "max_token_life"},
		{r.token("a", jwt.MapClaims{"iat": time.Now().Add(-time.Hour).Unix()}), ErrForbidden, "max_token_life"},
		{r.token("a", jwt.MapClaims{"iat": time.Now().Add(time.Hour).Unix(), "exp": time.Now().Add(2 * time.Hour).Unix()}), ErrForbidden, "max_token_life"},
		{r.token("a", jwt.MapClaims{"proposal": "NEVERPROPOSED"}), ErrForbidden, "has no proposal"},
		{r.token("a", jwt.MapClaims{"topic": "other.commands"}), ErrForbidden, "another topic"},
		{r.token("a", jwt.MapClaims{"sub": "GV2"}), ErrForbidden, "another key"},
		{r.token("a", jwt.MapClaims{"body_sha256": hashOf([]byte(openValve + " "))}), ErrForbidden, "another body"},
	}
	for i, c := range cases {
		if err := r.submit(c.token); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("case %d: got %v, want %q", i, err, c.reason)
		}
		d := r.decisions()[i]
		if d.Kind != chain.Refused || !strings.Contains(d.Reason, c.reason) {
			t.Errorf("case %d was audited as %+v", i, d)
		}
		if errors.Is(c.kind, ErrNoValidToken) && d.ID != "" {
			t.Errorf("case %d: the claims of a token that could be forged were audited: %+v", i, d)
		}
	}
	for _, body := range []string{"open", "\"\xff\""} {
		command := commandWith(r.token("a", jwt.MapClaims{"body_sha256": hashOf([]byte(body))}))
		command.Body = []byte(body)
		_, err := r.gate.Submit(t.Context(), command)
		r.wantError(err, ErrInvalid)
	}
	r.wantIssued()

	// No refusal has used up the jti that all these tokens share.
	testenv.Must(t, r.submit(r.token("a", nil)))
}

func TestOneTokenIssuesOneCommand(t *testing.T) {
	r := newRig(t)
	beforeUse, token := r.copyFolder(), r.token("once", nil)
	var callers sync.WaitGroup
	var accepted atomic.Int32
	for range 8 {
		callers.Go(func() {
			if err := r.submit(token); err == nil {
				accepted.Add(1)
			} else if !errors.Is(err, ErrUsed) {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if accepted.Load() != 1 {
		t.Errorf("%d of 8 callers were accepted", accepted.Load())
	}
	// The gate starts again on its own data directory, on an older copy of it, and on an empty one.
	for _, folder := range []string{r.folder, beforeUse, t.TempDir()} {
		r.startIn(folder)
		r.wantError(r.submit(token), ErrUsed)
	}
	r.wantIssued("once")
}

func TestATokenStaysUsedWhenKafkaLosesItsCommand(t *testing.T) {
	r := newRig(t)
	testenv.Must(t, r.submit(r.token("lost", nil)))
	testenv.Must(t, r.submit(r.token("read", nil)))
	_, err := r.cluster.Admin.DeleteTopic(t.Context(), commandTopic)
	testenv.Must(t, err)
	_, err = r.cluster.Admin.CreateTopic(t.Context(), 1, 1, nil, commandTopic)
	testenv.Must(t, err)
	r.startIn(r.folder)
	r.wantError(r.submit(r.token("lost", nil)), ErrUsed)
	r.wantError(r.submit(r.token("read", nil)), ErrUsed)
	r.wantIssued()
}

func TestACrashWhileSendingLeavesTheTokenUsedAndTheOutcomeUnknown(t *testing.T) {
	r := newRig(t)
	crashed := make(chan string, 1)
	r.onNextProduce(func(*kmsg.ProduceRequest) (kmsg.Response, error) {
		crashed <- r.copyFolder()
		return nil, errors.New("the connection breaks")
	})
	r.wantError(r.submit(r.token("doubtful", nil)), ErrUnknown)

	r.startIn(<-crashed)
	r.wantDecisions(chain.Intended, chain.Unknown)
	if d := r.decisions()[1]; d.ID != "doubtful" || !strings.Contains(d.Reason, "stopped") {
		t.Errorf("the open decision was closed as %+v", d)
	}
	r.startIn(r.folder)
	r.wantError(r.submit(r.token("doubtful", nil)), ErrUsed)
	r.wantDecisions(chain.Intended, chain.Unknown, chain.Refused)
	r.wantIssued()
}

func TestAnUnconfirmedCommandIsNotResentAndTheNextChainCitesIt(t *testing.T) {
	r := newRig(t)
	testenv.Must(t, r.submit(r.token("early", nil)))
	r.onNextProduce(func(*kmsg.ProduceRequest) (kmsg.Response, error) { return nil, errors.New("the connection breaks") })
	r.wantError(r.submit(r.token("doubtful", nil)), ErrUnknown)
	r.wantError(r.submit(r.token("doubtful", nil)), ErrUsed)
	testenv.Must(t, r.submit(r.token("next", nil)))

	r.wantIssued("early", "next")
	r.wantDecisions(chain.Intended, chain.Issued, chain.Intended, chain.Unknown, chain.Refused, chain.Intended, chain.Issued)
	audited, next := r.decisions(), r.commands()[1]
	if next.Position != 0 || *next.Follows != *audited[1].Command || *next.Unknown != *audited[3].Command {
		t.Errorf("the link after an unknown outcome is %+v", next)
	}
}

func TestACommandThatKafkaRefusesLeavesItsTokenUnused(t *testing.T) {
	r := newRig(t)
	testenv.Must(t, r.submit(r.token("early", nil)))
	r.onNextProduce(func(request *kmsg.ProduceRequest) (kmsg.Response, error) {
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{
			Topic: commandTopic, TopicID: request.Topics[0].TopicID,
			Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.NotEnoughReplicas.Code}},
		}}
		return response, nil
	})
	token := r.token("again", nil)
	r.wantError(r.submit(token), ErrNotSent)
	r.wantIssued("early")
	testenv.Must(t, r.submit(token))
	r.wantDecisions(chain.Intended, chain.Issued, chain.Intended, chain.NotSent, chain.Intended, chain.Issued)
	if links := r.commands(); links[1].Chain != links[0].Chain || links[1].Position != 1 {
		t.Errorf("a command that was never stored broke the chain: %+v", links)
	}
}

func TestNothingIsSentLaterForACommandWhoseTopicWasMissing(t *testing.T) {
	r := newRig(t)
	_, err := r.cluster.Admin.DeleteTopic(t.Context(), commandTopic)
	testenv.Must(t, err)
	r.wantError(r.submit(r.token("early", nil)), ErrNotSent)
	_, err = r.cluster.Admin.CreateTopic(t.Context(), 1, 1, nil, commandTopic)
	testenv.Must(t, err)
	testenv.Must(t, r.submit(r.token("later", nil)))
	r.wantIssued("later")
	r.wantDecisions(chain.NotSent, chain.Intended, chain.Issued)
}

func TestNoCommandIsSentUnlessItsIntentIsDurable(t *testing.T) {
	r := newRig(t)
	obstacle := filepath.Join(r.folder, "bookmarks")
	testenv.Must(t, os.WriteFile(obstacle, nil, 0o600))
	token := r.token("patient", nil)
	r.wantError(r.submit(token), ErrNotSent)
	r.wantIssued()
	testenv.Must(t, os.Remove(obstacle))
	testenv.Must(t, r.submit(token))
	r.wantIssued("patient")
}

func TestACallerWhoHangsUpDoesNotStopTheCommandOrItsAudit(t *testing.T) {
	r := newRig(t)
	ctx, hangUp := context.WithCancel(t.Context())
	r.onNextProduce(func(*kmsg.ProduceRequest) (kmsg.Response, error) {
		hangUp()
		return nil, nil
	})
	_, err := r.gate.Submit(ctx, commandWith(r.token("a", nil)))
	testenv.Must(t, err)
	r.wantDecisions(chain.Intended, chain.Issued)
}

func TestAFloodOfForbiddenCommandsIsCountedAndNotAllAudited(t *testing.T) {
	r := newRig(t)
	refuse := func(principal string) {
		command := commandWith(r.token("kept", nil))
		command.Principal = principal
		r.wantError(r.gate.RefuseForbidden(t.Context(), command, errors.New("not an approver")), ErrForbidden)
	}
	refuse("bob")
	r.gate.forbidden["bob"].since = time.Now().Add(time.Hour) // so that a slow machine does not reach the next minute
	for range 64 {
		refuse("bob")
	}
	refuse("eve")
	r.gate.forbidden["bob"].since = time.Now().Add(-time.Minute)
	refuse("bob")
	refuse("bob")

	var tail []string
	for _, d := range r.decisions()[59:] {
		tail = append(tail, fmt.Sprint(d.Principal, " ", d.ID, " ", d.Omitted))
	}
	if got := strings.Join(tail, ", "); got != "bob kept 0, eve kept 0, bob kept 5, bob kept 0" || r.counted[chain.Refused] != 68 {
		t.Errorf("the audit log ends with %s, and the counts are %v", got, r.counted)
	}
	testenv.Must(t, r.submit(r.token("kept", nil)))
}

func TestAForgottenTokenStaysUsedWhenTheClockStepsBack(t *testing.T) {
	now := time.Now().Unix()
	j := journal{Used: map[string]int64{"old": now - 100, "current": now + 100}}
	j.forgetExpired()
	if len(j.Used) != 1 {
		t.Errorf("the journal still has %v", j.Used)
	}
	for _, c := range []struct {
		id     string
		expiry int64
		used   bool
	}{{"old", now - 100, true}, {"current", now + 100, true}, {"new", now - 99, false}} {
		token := &Claims{RegisteredClaims: jwt.RegisteredClaims{ID: c.id, ExpiresAt: jwt.NewNumericDate(time.Unix(c.expiry, 0))}}
		if j.isUsed(token) != c.used {
			t.Errorf("%s: used is %t", c.id, !c.used)
		}
	}
}
