package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// A tail's header counts the topics that it follows, and its trailer says why the daemon ended it.
const (
	TopicsHeader = "Ingestd-Topics"
	EndTrailer   = "Ingestd-End"
)

const (
	mostTails = 32
	// The reader of a tail is often a pager, and so may take nothing for longer than others.
	tailStallTime = 5 * time.Minute
)

// topicsToTail returns the topics of a request's pattern that the caller may read.
func (s *Server) topicsToTail(caller *access.Principal, r *http.Request) ([]*topology.Topic, error) {
	pattern, err := s.topology().Pattern(r.PathValue("pattern"))
	if err != nil {
		return nil, failf(http.StatusNotFound, "%w", err)
	}
	topics := slices.DeleteFunc(s.topology().Select(pattern), func(topic *topology.Topic) bool { return !caller.May(access.Read, topic) })
	if len(topics) == 0 {
		return nil, forbidden(caller, access.Read, string(pattern))
	}
	return topics, nil
}

func (s *Server) mayTail(caller *access.Principal, r *http.Request) error {
	if err := anyPrincipal(caller, r); err != nil {
		return err
	}
	_, err := s.topicsToTail(caller, r)
	return err
}

// tail reads Kafka at the caller's pace, so a slow caller holds up nothing but itself.
func (s *Server) tail(w http.ResponseWriter, r *http.Request) error {
	select {
	case s.tails <- struct{}{}:
		defer func() { <-s.tails }()
	default:
		return fmt.Errorf("%d tails are open, which is the limit: close one, or follow the topic in Kafka", mostTails)
	}
	topics, err := s.topicsToTail(callerOf(r), r)
	if err != nil {
		return err
	}
	byName, partitions := map[string]*topology.Topic{}, map[string]int{}
	for _, topic := range topics {
		byName[topic.Name], partitions[topic.Name] = topic, topic.Partitions
	}
	follower, err := s.Cluster.Follow(r.Context(), partitions)
	if err != nil {
		return err
	}
	defer follower.Close()
	allowStall(r, tailStallTime)
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set(TopicsHeader, strconv.Itoa(len(topics)))
	w.Header().Set("Trailer", EndTrailer)
	w.Header().Set(EndTrailer, s.follow(w, r, follower, byName).Error())
	return nil
}

// follow prints new records until the tail ends, and returns the reason for the end.
func (s *Server) follow(w http.ResponseWriter, r *http.Request, follower *kafka.Follower, topics map[string]*topology.Topic) error {
	printer, connection := s.newPrinter(w, r), http.NewResponseController(w)
	samples := s.Intake.Memory.Lasting(memory.Reads)
	defer samples.Release()
	printer.Room = func(bytes int64) error {
		if bytes > samples.Size() && !samples.Claim(bytes) {
			return memory.ErrBusy
		}
		return nil
	}
	for r.Context().Err() == nil && s.Daemon.Ready() {
		if err := connection.Flush(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		records, err := follower.Next(ctx)
		if cancel(); err != nil {
			return err
		}
		caller := s.Principals().Identify(tokenOf(r))
		for _, each := range records {
			if caller == nil || !caller.May(access.Read, topics[each.Topic]) {
				return errors.New("a reload took away the right to read " + each.Topic)
			}
			if err := printer.Print(topics[each.Topic], each); err != nil {
				return err
			}
		}
	}
	return errors.New("the daemon is stopping")
}
