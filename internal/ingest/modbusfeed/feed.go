// Package modbusfeed polls the registers of Modbus TCP devices. It only reads.
package modbusfeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"time"

	"github.com/simonvetter/modbus"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/item"
)

// Spec says which registers to read, from where, and how often.
type Spec struct {
	Address        string
	Every, Timeout time.Duration
	Registers      []Register
}

// Feed is one connection to a device or a gateway.
type Feed struct {
	*item.Board
	ingest.FeedContext
	spec   Spec
	writer *item.Writer
	// series has, for each series, the places of the registers that are its fields. They make one sample.
	series [][]int
	// sources has one for each register.
	sources []item.Source
}

// Open implements ingest.FeedSpec, for registers that are valid.
func (s *Spec) Open(c ingest.FeedContext) (ingest.Feed, error) {
	f := &Feed{FeedContext: c, spec: *s, writer: item.NewWriter(c)}
	var names []string
	places := map[string]int{}
	for at, r := range s.Registers {
		name := ingest.ChannelName(r.Topic, &block.Series{Key: r.Key, Labels: r.Labels})
		if _, known := places[name]; !known {
			places[name], f.series = len(f.series), append(f.series, nil)
		}
		f.sources = append(f.sources, item.Source{Item: &s.Registers[at].Item})
		names, f.series[places[name]] = append(names, r.Name), append(f.series[places[name]], at)
	}
	f.Board = item.NewBoard(names)
	return f, nil
}

// Address is that of the device.
func (f *Feed) Address() string { return f.spec.Address }

// Flush has every reading so far written to the spool.
func (f *Feed) Flush(ctx context.Context) error { return f.writer.Flush(ctx) }

// Run polls until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	defer f.Health.Report("feed "+f.Name, nil)
	f.writer.Run(ctx, func() { f.Redial(ctx, f.FeedContext, "the device at "+f.spec.Address, f.attend) })
}

// interruptible gives up waiting once ctx ends, which the library cannot. The call itself then ends by its own timeout.
func interruptible[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result T
	failed := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		failed <- err
	}()
	select {
	case err := <-failed:
		return result, err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}

// session is one connection.
type session struct {
	*Feed
	client   *modbus.ModbusClient
	requests []request
}

func (f *Feed) attend(ctx context.Context) error {
	client, err := modbus.NewClient(&modbus.ClientConfiguration{URL: "tcp://" + f.spec.Address, Timeout: f.spec.Timeout, Logger: log.New(io.Discard, "", 0)})
	if err != nil {
		return err
	}
	defer func() { go client.Close() }() // it waits for a call that was given up
	if _, err := interruptible(ctx, func() (any, error) { return nil, client.Open() }); err != nil {
		return err
	}
	open := f.Intake.Metrics.FeedConnections.WithLabelValues(f.Name)
	open.Inc()
	defer open.Dec()
	s := &session{Feed: f, client: client, requests: joined(f.spec.Registers, slices.Concat(f.series...))}
	const toleratedInARow = 10
	for due, late := time.Now(), 0; sleep.For(ctx, time.Until(due)); {
		if err := s.poll(ctx); err != nil {
			return err
		}
		var slow error
		if due = due.Add(f.spec.Every); time.Until(due) >= 0 {
			late = 0
		} else if due, late = time.Now(), late+1; late > toleratedInARow {
			slow = fmt.Errorf("a poll takes longer than %s, so there are fewer samples than that asks for: lengthen every", f.spec.Every)
		}
		f.Health.Report("feed "+f.Name, cmp.Or(f.Problem(), slow))
	}
	return context.Cause(ctx)
}

// answer is a register's words, and when they came. It has none if its request failed.
type answer struct {
	words []uint16
	at    time.Time
}

// poll reads each register once. It fails if the connection does, or if no device answers at all.
func (s *session) poll(ctx context.Context) (err error) {
	answers, bytes := make([]answer, len(s.spec.Registers)), 0
	silent := map[int]bool{} // the devices that have let one request time out
	heard := false
	for i := 0; i < len(s.requests) && err == nil; i++ {
		asked := s.requests[i]
		words, failure := []uint16(nil), error(modbus.ErrRequestTimedOut)
		if !silent[asked.device] {
			words, failure = interruptible(ctx, func() ([]uint16, error) { return s.read(asked) })
		}
		timedOut := errors.Is(failure, modbus.ErrRequestTimedOut)
		switch silent[asked.device], heard = timedOut, heard || !timedOut; {
		case failure == nil:
			for _, at := range asked.registers {
				r := &s.spec.Registers[at]
				answers[at] = answer{words[r.Address-asked.first:][:r.Length()], time.Now()}
			}
			bytes += 2 * len(words)
		case errors.Is(failure, modbus.ErrIllegalDataAddress) && len(asked.registers) > 1: // a wrong address must not cost its neighbours
			half := len(asked.registers) / 2
			s.requests = slices.Replace(s.requests, i, i+1, slices.Concat(joined(s.spec.Registers, asked.registers[:half]), joined(s.spec.Registers, asked.registers[half:]))...)
			i--
		case timedOut || isException(failure):
			s.noteFailure(asked, failure)
		default:
			err = failure
		}
	}
	s.store(ctx, answers)
	s.Intake.Metrics.FeedBytes.WithLabelValues(s.Name).Add(float64(bytes))
	if !heard {
		return fmt.Errorf("it has not answered within %s: check the device's id, or lengthen timeout", s.spec.Timeout)
	}
	return err
}

// isException reports whether a device has answered that it cannot serve a request.
func isException(err error) bool {
	return slices.Contains([]error{
		modbus.ErrIllegalFunction, modbus.ErrIllegalDataAddress, modbus.ErrIllegalDataValue, modbus.ErrServerDeviceFailure, modbus.ErrAcknowledge,
		modbus.ErrServerDeviceBusy, modbus.ErrMemoryParityError, modbus.ErrGWPathUnavailable, modbus.ErrGWTargetFailedToRespond,
	}, err)
}

func (s *session) noteFailure(asked request, cause error) {
	for _, at := range asked.registers {
		s.Change(at, time.Time{}, func(status *ingest.ItemStatus) {
			status.Connected, status.Problem = false, "cannot be read: "+cause.Error()
		})
	}
}

func (s *session) read(asked request) (words []uint16, err error) {
	first, length := uint16(asked.first), uint16(asked.length)
	_ = s.client.SetUnitId(uint8(asked.device)) // it never fails
	readBits := s.client.ReadCoils
	switch asked.table {
	case Holding:
		return s.client.ReadRegisters(first, length, modbus.HOLDING_REGISTER)
	case Input:
		return s.client.ReadRegisters(first, length, modbus.INPUT_REGISTER)
	case Discrete:
		readBits = s.client.ReadDiscreteInputs
	}
	bits, err := readBits(first, length)
	words = make([]uint16, len(bits))
	for i, set := range bits {
		if set {
			words[i] = 1
		}
	}
	return words, err
}

// store makes a sample of each series, at the time of its last answer. A register that has none is left out.
func (s *session) store(ctx context.Context, answers []answer) {
	for _, places := range s.series {
		var reading item.Reading
		for _, at := range places {
			if r := &s.spec.Registers[at]; answers[at].words != nil {
				reading.Cells, reading.Time, reading.Unit = append(reading.Cells, r.value(answers[at].words)), max(reading.Time, answers[at].at.UnixNano()), r.Unit
			}
		}
		if len(reading.Cells) == 0 {
			continue
		}
		problem := s.writer.Store(ctx, &s.sources[places[0]], &reading, time.Now())
		if problem != "" {
			problem = "is a dead letter: " + problem
		}
		for _, at := range places {
			if r := &s.spec.Registers[at]; answers[at].words != nil {
				s.Change(at, answers[at].at, func(status *ingest.ItemStatus) { status.Connected, status.Unit, status.Problem = true, r.Unit, problem })
			}
		}
	}
}
