package api

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ingestd/ingestd/internal/api/page"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// The memory of a route that sends a long list, of one that reads Kafka, of one that keeps proposals, and of a replay.
const listBytes, fetchBytes, queueBytes, replayBytes = 256 << 10, 2 << 20, 12 << 20, 16 << 20

// endpoint is a route with the rule that says who may call it.
type endpoint struct {
	rule   rule
	handle route
}

func (s *Server) endpoints() map[string]endpoint {
	ingests, serves := needs(s.Ingests, "ingest"), needs(s.Serves, "serve")
	archives := needs(s.Survey != nil && s.Survey.Reads, "tier or serve")
	reads, writes := s.onTopic(access.Read), s.onTopic(access.Write)
	sends := s.onSome(access.Write, topology.Measurement, topology.State) // and then each sample's own topic is checked
	corrects := s.onTopic(access.Correct)
	replaces := func(caller *access.Principal, r *http.Request) error {
		return cmp.Or(writes(caller, r), corrects(caller, r))
	}
	sendsEvents := s.onSome(access.Write, topology.Event)
	metrics := promhttp.HandlerFor(s.Intake.Metrics.Registry, promhttp.HandlerOpts{})
	return map[string]endpoint{
		"POST /write":           {sends, ingests(s.writeLines)},
		"POST /api/v2/write":    {sends, ingests(s.writeLines)},
		"POST /api/v3/write_lp": {sends, ingests(s.writeLinesV3)},
		"GET /ping":             {anyPrincipal, influxPing},
		"GET /health":           {anyPrincipal, influxHealth},
		"GET /ready":            {anyPrincipal, influxReady},
		"GET /query":            {anyPrincipal, influxQuery},
		"POST /query":           {anyPrincipal, influxQuery},

		"POST /v1/samples/{topic}":          {sends, ingests(s.writeRows)},
		"GET /v1/samples/{topic}":           {reads, serves(s.readSamples)},
		"GET /v1/keys/{topic}":              {reads, serves(s.listKeys)},
		"GET /v1/shots/{machine}/{id...}":   {s.onShots(access.Read), serves(s.showDelivery)},
		"GET /v1/state/{topic}":             {reads, serves(s.streaming(listBytes, s.listState))},
		"GET /v1/state/{topic}/{key...}":    {reads, serves(s.getState)},
		"DELETE /v1/state/{topic}/{key...}": {s.onTopic(access.DeleteKey), ingests(s.deleteState)},
		"GET /v1/shots/{machine}":           {s.onShots(access.Read), s.streaming(listBytes, s.listShots)},
		"POST /v1/gone/{machine}":           {s.onShots(access.Resolve), serves(s.markGone)},
		"PUT /v1/shots/{machine}/{id...}":   {s.onShots(access.Write), ingests(s.announceShot)},

		"GET /v1/stats/{topic}":                       {reads, serves(s.readStats)},
		"GET /v1/export/{machine}":                    {s.onShots(access.Read), serves(s.export)},
		"POST /v1/attributes/{machine}":               {s.onShots(access.Write), s.streaming(3*catalogueBody, s.setAttributes)},
		"POST /v1/notes/{machine}/{id...}":            {s.onShots(access.Write), s.addNote},
		"POST /v1/corrections/{topic}":                {corrects, serves(s.correct)},
		"GET /v1/corrections/{machine}":               {s.onSome(access.Read, topology.Measurement, topology.State), serves(s.streaming(listBytes, s.listCorrections))},
		"POST /v1/corrections/{machine}/{id}/undo":    {s.onSome(access.Correct, topology.Measurement, topology.State), serves(s.undo)},
		"GET /v1/versions/{topic}":                    {reads, serves(s.streaming(listBytes, s.listVersions))},
		"POST /v1/versions/{topic}":                   {replaces, ingests(s.beginVersion)},
		"POST /v1/versions/{topic}/{version}/samples": {replaces, ingests(s.writeRows)},
		"POST /v1/versions/{topic}/{version}/commit":  {replaces, ingests(s.commitVersion)},
		"POST /v1/retire/{topic}":                     {s.onTopic(access.Retire), serves(s.retire)},

		"POST /v1/events":                 {sendsEvents, ingests(s.writeEvents)},
		"POST /v1/legacy-events/{source}": {sendsEvents, ingests(s.writeLegacyEvent)},
		"GET /v1/tail/{pattern...}":       {s.mayTail, serves(s.streaming(2*fetchBytes, s.tail))},

		"POST /v1/proposals/{topic}/{key...}": {writes, ingests(s.propose)},
		"POST /v1/audit/{topic}/{key...}":     {writes, s.addAudit},
		"POST /v1/commands/{topic}/{key...}":  {anyPrincipal, s.submitCommand}, // the gate checks the right, to audit a refusal
		"GET /v1/proposals/{topic}":           {reads, serves(s.streaming(queueBytes, s.listProposals))},
		"POST /v1/refusals/{topic}/{id}":      {on(access.Write, s.auditOf("topic")), s.declineProposal},
		"POST /v1/outcomes/{topic}/{jti...}":  {s.onTopic(access.Report), s.streaming(fetchBytes, s.reportOutcome)},
		"GET /v1/lineage/{machine}/{id...}":   {on(access.Read, s.auditOf("machine")), s.streaming(queueBytes, s.showLineage)},
		"GET /v1/records/{topic}":             {reads, serves(s.streaming(fetchBytes, s.listRecords))},

		"GET /v1/dlq":                  {anyPrincipal, s.inTurn(memory.Reads, s.listBacklogs)},
		"GET /v1/dlq/{topic}":          {s.onLetters(access.ListLetters), s.inTurn(memory.Reads, s.listLetters)},
		"POST /v1/dlq/{topic}/replay":  {s.onLetters(access.ReplayLetters), ingests(s.streaming(replayBytes, s.replayLetters))},
		"GET /v1/gaps":                 {anyPrincipal, archives(s.listGaps)},
		"GET /v1/gaps/{topic}":         {on(access.Read, s.gapOwner), archives(s.listGaps)},
		"POST /v1/gaps/{topic}/accept": {on(access.Resolve, s.gapOwner), archives(s.acceptGaps)},
		"POST /v1/adopt/kafka":         {s.mayAdopt, s.adoptKafka},
		"POST /v1/adopt/archive":       {s.mayAdopt, archives(s.adoptArchive)},
		"POST /v1/flush":               {s.onSome(access.Flush, topology.Measurement, topology.State, topology.Event), s.flush},
		"GET /v1/status":               {anyPrincipal, s.reporting(s.status)},
		"GET /v1/topology":             {anyPrincipal, s.reporting(s.describeTopology)},

		"GET /healthz":        {public, say("ok\n")},
		"GET /readyz":         {public, s.ready},
		"GET /{$}":            {public, servePage},
		"GET /page/{file...}": {public, servePage},
		"GET /metrics": {public, s.reporting(func(w http.ResponseWriter, r *http.Request) error {
			metrics.ServeHTTP(w, r)
			return nil
		})},
	}
}

// Handler returns every route.
func (s *Server) Handler() http.Handler {
	s.tails = make(chan struct{}, mostTails)
	mux := http.NewServeMux()
	for pattern, each := range s.endpoints() {
		mux.Handle(pattern, s.guard(each))
	}
	// A web page in a user's browser must not be able to write to a daemon on loopback.
	return s.withinLimits(http.NewCrossOriginProtection().Handler(mux))
}

func servePage(w http.ResponseWriter, r *http.Request) error {
	page.Serve(w, r, cmp.Or(r.PathValue("file"), "index.html"))
	return nil
}

func needs(runs bool, service string) func(route) route {
	return func(handle route) route {
		if runs {
			return handle
		}
		return func(http.ResponseWriter, *http.Request) error {
			return failf(http.StatusNotFound, "this daemon does not run the %s service: ask a daemon that does, or add it to services in the config", service)
		}
	}
}
