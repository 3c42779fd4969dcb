package gate

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/gate/chain"
)

func (r *rig) awaitState(state string) {
	r.Helper()
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if all, _ := r.gate.Status(); all[0].State == state {
			return
		} else if time.Now().After(giveUp) {
			r.Fatalf("the gate is %s, want %s", all[0].State, state)
		}
	}
}

func TestASecondGateStandsByAndTakesOver(t *testing.T) {
	first := newRig(t)
	used := first.token("used", nil)
	testenv.Must(t, first.submit(used))
	second := first.another(chainKey)
	second.awaitState("standing by")
	token := first.token("patient", nil)
	if err := second.submit(token); !errors.Is(err, ErrNotSent) || !strings.Contains(err.Error(), "stands by") {
		t.Errorf("the second gate answered %v", err)
	}
	first.stop()
	second.awaitState("in charge")
	second.wantError(second.submit(used), ErrUsed)
	testenv.Must(t, second.submit(token))
	second.wantIssued("used", "patient")
}

// withoutLeases has the broker refuse every group, so that each gate believes that it is in charge.
func (r *rig) withoutLeases() {
	r.stop()
	r.broker.ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.broker.KeepControl()
		response := request.ResponseKind().(*kmsg.JoinGroupResponse)
		response.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return response, nil, true
	})
	r.startIn(r.folder)
}

func TestGatesThatAllBelieveThemselvesInChargeIssueEachTokenOnce(t *testing.T) {
	r := newRig(t)
	r.withoutLeases()
	gates := []*rig{r, r.another(chainKey), r.another(chainKey)}
	var want []string
	for i := range 25 {
		want = append(want, fmt.Sprint(i))
		token := r.token(want[i], nil)
		var callers sync.WaitGroup
		for _, each := range gates {
			callers.Go(func() {
				if err := each.submit(token); err != nil && !errors.Is(err, ErrUsed) {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	}
	r.wantIssued(want...)
	if _, problem := r.gate.Status(); problem == nil || !strings.Contains(problem.Error(), "would not stand by") {
		t.Errorf("the status has the problem %v", problem)
	}
}

func TestAGateDoesNotRepeatTheCommandOfOneWhoseKeyItDoesNotTrust(t *testing.T) {
	r := newRig(t)
	r.withoutLeases()
	token := r.token("once", nil)
	testenv.Must(t, r.another(strangerKey).submit(token))
	r.wantError(r.submit(token), ErrUsed)
	respelt := token[:len(token)-1] + string(token[len(token)-1]+1) // base64 leaves that bit unused
	r.wantError(r.submit(respelt), ErrNoValidToken)
	r.wantIssued("once")
	if key := r.gate.unlistedKey.Load(); key == nil || *key != chain.KeyID(publicOf(strangerKey)) {
		t.Errorf("the gate knows of the unlisted key %v", key)
	}
}

// forge writes a record with a link, signed by some key or by none.
func (r *rig) forge(topic string, key ed25519.PrivateKey, claims chain.Claims, body any) {
	value, err := json.Marshal(body)
	testenv.Must(r, err)
	link, _ := new(chain.Tip).Next(topic, "GV1", value, claims)
	forged := &kgo.Record{Topic: topic, Key: []byte("GV1"), Value: value, Headers: []kgo.RecordHeader{{Key: chain.LinkHeader, Value: link}}}
	if key != nil {
		testenv.Must(r, (&chain.Signer{Key: key}).Sign(topic, forged))
	}
	r.produce(forged)
}

func TestNoForgedRecordRevivesAUsedTokenOrUsesUpANewOne(t *testing.T) {
	for name, key := range map[string]ed25519.PrivateKey{"unsigned": nil, "a stranger's": strangerKey} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			used, expiry := r.token("used", nil), time.Now().Add(time.Hour).Unix()
			testenv.Must(t, r.submit(used))
			withdrawal := r.decisions()[0]
			withdrawal.Kind = chain.NotSent
			r.forge(auditTopic, key, chain.Claims{Gate: "main"}, withdrawal)
			r.forge(auditTopic, key, chain.Claims{Gate: "main"}, chain.Decision{Kind: chain.Intended, ID: "new", Expiry: expiry, TokenProof: "a guess", Command: &chain.Ref{}})
			r.forge(commandTopic, key, chain.Claims{Gate: "main", ID: "used", Expiry: time.Now().Unix() + 1}, nil)
			r.forge(commandTopic, key, chain.Claims{Gate: "main", ID: "new", Expiry: expiry}, nil)
			testenv.Must(t, r.submit(r.token("new", nil)))
			time.Sleep(2 * time.Second) // until the forged expiry has passed
			testenv.Must(t, r.submit(r.token("later", nil)))
			r.wantError(r.submit(used), ErrUsed)
			r.startIn(t.TempDir())
			r.wantError(r.submit(used), ErrUsed)
			r.wantError(r.submit(r.token("used", jwt.MapClaims{"iss": "another token of that id"})), ErrUsed)
		})
	}
}

func TestNoCommandIsSentUnlessKafkaHasItsIntent(t *testing.T) {
	r := newRig(t)
	testenv.Must(t, r.submit(r.token("early", nil)))
	testenv.Must(t, r.gate.Audit.AwaitKafka(t.Context(), auditTopic))
	_, err := r.cluster.Admin.DeleteTopic(t.Context(), auditTopic)
	testenv.Must(t, err)
	r.wantError(r.submit(r.token("unaudited", nil)), ErrNotSent)
	tiny := "300"
	_, err = r.cluster.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"max.message.bytes": &tiny}, auditTopic)
	testenv.Must(t, err)
	r.wantError(r.submit(r.token("unaudited", nil)), ErrNotSent)
	r.wantIssued("early")
}
