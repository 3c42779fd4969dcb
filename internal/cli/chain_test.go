package cli_test

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

const chainedTopics = `
topics:
  m.proposals: {class: proposal, key: k}
  m.commands: {class: command, key: k}
  m.audit: {class: audit, key: k}
`

// stoppedSite returns a shell in the folder of a daemon that has not started.
func stoppedSite(t *testing.T, config string) (*shell, *daemontest.Rig) {
	t.Parallel()
	rig := daemontest.New(t, daemontest.NewBroker(t), config)
	return &shell{t: t, folder: rig.Folder}, rig
}

func TestAMintedTokenPassesTheGateAndTheLossOfItsCommandDoesNotVerify(t *testing.T) {
	s, rig := stoppedSite(t, chainedTopics+"gate: {name: main, token_keys: [gating.pub]}")
	s.expect("keygen gating", 0, "gating.key, which stays secret")
	s.expect("keygen gating", 1, "gating")
	rig.Start()
	rig.Flush()
	before := rig.Broker.Backup()
	rig.Flush()

	s.write("body.json", `{"open": true}`)
	token := strings.TrimSpace(s.expect("token m.commands GV1 body.json --signing-key gating.key --gate main --ttl 10m", 0))
	rig.Eventually("the gate to reach Kafka", func() bool {
		return rig.Try(http.MethodPost, "/v1/commands/m.commands/GV1", `{"open": true}`, "Command-Token", token).Status == http.StatusCreated
	})
	rig.Flush()
	rig.Stop()
	s.expect("verify -c ingestd.yaml m.commands", 0, "m.commands verifies. Records: 1,")
	s.expect("verify -c ingestd.yaml m.audit --json", 0, `"chains": 1`)
	s.expect("verify -c ingestd.yaml m.proposals", 1, "only command and audit topics")

	rig.Broker.RollBack(before)
	s.expect("verify -c ingestd.yaml m.commands", 1, "PROBLEM", "m.commands does not verify")
}

func TestKeysRotateAndAChainOfAKeyThatIsNotTrustedIsRefused(t *testing.T) {
	s, rig := stoppedSite(t, "")
	for _, c := range [][2]string{{"old", "old.pub"}, {"new", "old.pub, new.pub"}} {
		s.expect("keygen "+c[0], 0)
		rig.Configure(chainedTopics + "chain: {signing_key: " + c[0] + ".key, trusted_keys: [" + c[1] + "]}")
		rig.Start()
		rig.Call(http.MethodPost, "/v1/audit/m.audit/k", "1")
		rig.Call(http.MethodPost, "/v1/audit/m.audit/k", "2")
		rig.Flush()
		rig.Stop()
	}
	s.write("new.key", "a verifier needs no private key")
	s.expect("verify -c ingestd.yaml m.audit", 0, "Records: 4,")

	rig.Configure(chainedTopics + "chain: {trusted_keys: [old.pub]}")
	s.expect("verify -c ingestd.yaml m.audit", 1, "offset 2: inserted: it is signed by no trusted key")
}

func TestALostKeyStopsTheGateAndAfterARotationTheOldChainVerifies(t *testing.T) {
	s, rig := stoppedSite(t, chainedTopics+"gate: {name: main, token_keys: [gating.pub]}")
	s.expect("keygen gating", 0)
	s.write("body.json", `{"open": true}`)
	issue := func(code int, texts ...string) {
		t.Helper()
		token := strings.TrimSpace(s.expect("token m.commands GV1 body.json --signing-key gating.key --gate main", 0))
		s.expect("issue m.commands GV1 body.json --url "+rig.URL()+" --command-token "+token, code, texts...)
	}
	rig.Start()
	rig.Flush()
	issue(0)
	s.expect("rotate -c ingestd.yaml", 1, "stop the daemon")
	rig.Flush()
	rig.Stop()

	testenv.Must(t, os.Remove(rig.Path("data/chain.key")))
	rig.Start()
	rig.AwaitProblem("ingestd rotate")
	issue(1, "is gone")
	rig.Stop()
	s.expect("verify -c ingestd.yaml m.commands", 0, "Records: 1,")

	s.expect("rotate -c ingestd.yaml", 0, "chain.pub")
	rig.Start()
	rig.Flush()
	issue(0)
	rig.Flush()
	rig.AwaitWell()
	s.expect("verify -c ingestd.yaml m.commands", 0, "Records: 2,")
	s.expect("verify -c ingestd.yaml m.audit", 0, "Records: 5,")

	rig.Stop()
	testenv.Must(t, errors.Join(os.Remove(rig.Path("data/chain.key")), os.Remove(rig.Path("data/chain.pub")), os.RemoveAll(rig.Path("data/keys"))))
	rig.Start()
	rig.AwaitProblem("If this daemon's key is new")
}
