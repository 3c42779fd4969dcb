package demo

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	shotEvery = 20 * time.Second
	// A shot starts this long before its trigger, and ends this long after its plasma.
	shotMargin = 300 * time.Millisecond
	tick       = 20 * time.Millisecond
)

// simulation is the hardware. It knows the daemon only by its addresses.
type simulation struct {
	url, frames, camera, lines string
	trigger                    atomic.Int64
}

func (s *simulation) run(ctx context.Context, afterShot func(shot int) error) error {
	machines, ctx := errgroup.WithContext(ctx)
	machines.Go(func() error { return s.sendSlowSignals(ctx) })
	machines.Go(func() error {
		var earlier []json.RawMessage
		err := s.call(ctx, http.MethodGet, "/v1/shots/breeder", nil, &earlier)
		for shot := len(earlier) + 1; err == nil; shot++ {
			next := time.Now().Add(shotEvery)
			if err = s.fire(ctx, shot); err == nil {
				err = afterShot(shot)
			}
			if err == nil {
				err = sleepUntil(ctx, next)
			}
		}
		return err
	})
	return machines.Wait()
}

func sleepUntil(ctx context.Context, at time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(at)):
		return nil
	}
}

// call sends bytes as they are and anything else as JSON.
func (s *simulation) call(ctx context.Context, method, path string, body, result any) error {
	return s.callWith(ctx, method, path, http.Header{}, body, result)
}

func (s *simulation) callWith(ctx context.Context, method, path string, header http.Header, body, result any) error {
	data, raw := body.([]byte)
	if !raw && body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s %s: %s", method, path, answer)
	case err != nil || result == nil:
		return err
	}
	return json.Unmarshal(answer, result)
}

// sendSlowSignals sends coil currents and the burner's output as line protocol over TCP, and its plug field as InfluxDB would get it.
func (s *simulation) sendSlowSignals(ctx context.Context) error {
	const step = 10 * time.Millisecond
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.lines)
	if err != nil {
		return err
	}
	defer conn.Close()
	for at := time.Now().Truncate(step); err == nil; at = at.Add(step) {
		if time.Since(at) > time.Second { // the host was asleep
			at = time.Now().Truncate(step)
		}
		ns := at.UnixNano()
		var lines []byte
		strength := 1 + 0.15*math.Sin(float64(s.trigger.Load())/1e9) // so that shots differ
		for coil, name := range []string{"CS", "PF1", "PF2", "PF3"} {
			lines = fmt.Appendf(lines, "coil_current,coil_id=%s value=%.1f %d\n", name, strength*coilCurrent(coil, float64(ns-s.trigger.Load())/1e9), ns)
		}
		for unit := range 2 {
			volts, amperes := converterOutput(unit, float64(ns)/1e9)
			lines = fmt.Appendf(lines, "burner.dec.output,unit_id=DEC%d voltage=%.0f,current=%.2f %d\n", unit+1, volts, amperes, ns)
		}
		if err = sleepUntil(ctx, at); err == nil {
			_, err = conn.Write(lines)
		}
		if err == nil && at.Truncate(time.Second).Equal(at) {
			err = s.call(ctx, http.MethodPost, "/api/v2/write", fmt.Appendf(nil,
				"burner.plug.field,cell_id=east value=%.4f\nburner.plug.field,cell_id=west value=%.4f",
				plugField(0, float64(ns)/1e9), plugField(1, float64(ns)/1e9)), nil)
		}
	}
	return err
}

// fire runs one shot on both machines.
func (s *simulation) fire(ctx context.Context, shot int) error {
	announce := func(moments map[string]int64) error {
		for _, machine := range []string{"breeder", "burner"} {
			if err := s.call(ctx, http.MethodPut, "/v1/shots/"+machine+"/"+strconv.Itoa(shot), moments, nil); err != nil {
				return err
			}
		}
		return nil
	}
	trigger := time.Now().Add(shotMargin)
	s.trigger.Store(trigger.UnixNano())
	if err := announce(map[string]int64{"start": time.Now().UnixNano(), "trigger": trigger.UnixNano()}); err != nil {
		return err
	}
	diagnostics, pulse := errgroup.WithContext(ctx)
	diagnostics.Go(func() error { return s.sendMirnov(pulse, trigger) })
	diagnostics.Go(func() error { return s.sendFilm(pulse, trigger) })
	diagnostics.Go(func() error { return s.sendPlasma(pulse, trigger) })
	if err := diagnostics.Wait(); err != nil {
		return err
	}
	if err := sleepUntil(ctx, time.Now().Add(shotMargin)); err != nil {
		return err
	}
	return announce(map[string]int64{"end": time.Now().UnixNano()})
}

// sendMirnov is a four-channel digitizer at 1 MHz, which streams from the trigger on.
func (s *simulation) sendMirnov(ctx context.Context, trigger time.Time) error {
	const channels, rowsPerTick = 4, int(tick / time.Microsecond)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.frames)
	if err != nil {
		return err
	}
	defer conn.Close()
	var rows []byte
	for first := 0; err == nil && float64(first) < plasmaSeconds*1e6; first += rowsPerTick {
		rows = rows[:0]
		for row := first; row < first+rowsPerTick; row++ {
			for coil := range channels {
				rows = binary.LittleEndian.AppendUint16(rows, uint16(mirnovCounts(coil, float64(row)/1e6)))
			}
		}
		if err = sleepUntil(ctx, trigger.Add(time.Duration(first)*time.Microsecond)); err == nil {
			_, err = conn.Write(rows)
		}
	}
	return err
}

// sendFilm is a camera that takes a frame at each tick.
func (s *simulation) sendFilm(ctx context.Context, trigger time.Time) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.camera)
	if err != nil {
		return err
	}
	defer conn.Close()
	for after := time.Duration(0); err == nil && after.Seconds() < plasmaSeconds; after += tick {
		if err = sleepUntil(ctx, trigger.Add(after)); err == nil {
			err = binary.Write(conn, binary.LittleEndian, visibleLight(after.Seconds()))
		}
	}
	return err
}

// sendPlasma posts the neutron rates and the reconstructions as JSON. They name no shot, and so take the open one.
func (s *simulation) sendPlasma(ctx context.Context, trigger time.Time) (err error) {
	type row = map[string]any
	const ticksPerReconstruction = 5
	for step := 1; err == nil && float64(step)*tick.Seconds() < plasmaSeconds; step++ {
		at := trigger.Add(time.Duration(step) * tick)
		t, ns := at.Sub(trigger).Seconds(), at.UnixNano()
		posts := map[string][]row{"breeder.diag.neutron_flux": {
			{"time": ns, "detector": "fission_chamber", "value": neutronRate(t, 1)},
			{"time": ns, "detector": "diamond", "value": neutronRate(t, 0.92)},
		}}
		if step%ticksPerReconstruction == 0 {
			q95 := noisy(3.4, 0.02)
			posts["breeder.plasma.flux_map"] = []row{{"time": ns, "run": "realtime", "psi": fluxMap(t)}}
			posts["breeder.plasma.equilibrium"] = []row{{"time": ns, "ip": noisy(8e5*plasma(t), 2e3), "q95": q95, "q_profile": safetyFactors(q95)}}
		}
		err = sleepUntil(ctx, at)
		for topic, rows := range posts {
			if err == nil {
				err = s.call(ctx, http.MethodPost, "/v1/samples/"+topic, rows, nil)
			}
		}
	}
	return err
}
