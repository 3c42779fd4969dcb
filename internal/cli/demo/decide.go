package demo

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/gate/lineage"
)

// tokenKeys names the pair of keys that the config's gate trusts.
const tokenKeys = "gating"

// decide takes one proposal to its outcome, as a twin, an approver and a gas valve would, and returns its id.
func (s *simulation) decide(ctx context.Context, keyFile string, shot int) (proposal string, err error) {
	command := &gate.Command{Topic: "breeder.commands", Key: "gas_valve", Body: []byte(`{"prefill_ms": 12}`)}
	parameters := url.Values{"for": {command.Key}, "evidence": {fmt.Sprintf("breeder.diag.neutron_flux?shot=%d", shot)}}
	var proposed struct{ Proposal string }
	if err := s.call(ctx, http.MethodPost, fmt.Sprintf("/v1/proposals/breeder.proposals/%d?%s", shot+1, parameters.Encode()), command.Body, &proposed); err != nil {
		return "", err
	}
	key, err := chain.ReadPrivateKey(keyFile)
	if err != nil {
		return "", err
	}
	token, err := gate.Mint(key, command, gate.Grant{Gate: "main", Proposal: proposed.Proposal, By: "a simulated approver", Lifetime: time.Minute})
	if err != nil {
		return "", err
	}
	var receipt gate.Receipt
	if err := s.callWith(ctx, http.MethodPost, "/v1/commands/"+command.Topic+"/"+command.Key, http.Header{api.TokenHeader: {token}}, command.Body, &receipt); err != nil {
		return "", err
	}
	outcome := map[string]string{"outcome": lineage.CarriedOut, "detail": "set for the next shot"}
	return proposed.Proposal, s.call(ctx, http.MethodPost, "/v1/outcomes/"+command.Topic+"/"+receipt.ID, outcome, nil)
}
