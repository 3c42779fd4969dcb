package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/ingestd/ingestd/internal/wire/ca"
)

// serve runs a program with a file, and returns once it listens.
func serve(address, content string, env []string, program string, flags ...string) (stop func()) {
	file := must(os.CreateTemp("", "server"))
	must(file.WriteString(content))
	check(file.Close())
	server := exec.CommandContext(ctx, program, append(flags, file.Name())...)
	server.Env = env
	check(server.Start())
	stop = func() { _, _, _ = server.Process.Kill(), server.Wait(), os.Remove(file.Name()) }
	defer func() {
		if failure := recover(); failure != nil {
			stop()
			panic(failure)
		}
	}()
	awaitListening(address)
	return stop
}

func awaitListening(address string) {
	for range 600 {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			conn.Close()
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	panic("no server has started at " + address)
}

// compareEPICS has softIoc update 5,000 PVs ten times a second.
func compareEPICS() []row {
	const count, length = 5000, 4 * time.Second
	var names []string
	var records strings.Builder
	for pv := range count {
		names = append(names, fmt.Sprint("P", pv))
		fmt.Fprintf(&records, "record(calc, P%d) { field(SCAN, \".1 second\") field(CALC, RNDM) }\n", pv)
	}
	address := freeAddress()
	_, port, _ := net.SplitHostPort(address)
	env := []string{
		"EPICS_CA_SERVER_PORT=" + port, "EPICS_CA_AUTO_ADDR_LIST=NO", "EPICS_CA_ADDR_LIST=127.0.0.1",
		"EPICS_CAS_INTF_ADDR_LIST=127.0.0.1", "EPICS_CAS_AUTO_BEACON_ADDR_LIST=NO", "EPICS_CAS_BEACON_ADDR_LIST=127.0.0.1",
	}
	defer serve(address, records.String(), env, must(filepath.Glob(*servers + "/epics/bin/*/softIoc"))[0], "-S", "-d")()

	d := start(setup{more: fmt.Sprintf("  ioc: {type: epics, addresses: ['%s'], topic: volts, pvs: [%s]}\n", address, strings.Join(names, ", "))})
	time.Sleep(2 * time.Second)
	d.flush()
	cpu, before := d.cpu(), d.feed("ioc").Samples
	time.Sleep(length)
	ours := millions(int(d.feed("ioc").Samples-before), d.cpu()-cpu)
	d.stop()

	conn := must(new(net.Dialer).DialContext(ctx, "tcp", address))
	defer conn.Close()
	requests, source := ca.Message{Command: ca.Version, Count: ca.MinorVersion}.Append(nil), bufio.NewReader(conn)
	for id, name := range names {
		requests = ca.Message{Command: ca.CreateChannel, First: uint32(id), Second: ca.MinorVersion, Payload: ca.Text(name)}.Append(requests)
	}
	go conn.Write(requests) //nolint:errcheck // the reading fails too
	var subscriptions []byte
	for m, created := (ca.Message{}), 0; created < count; {
		if check(m.Read(source)); m.Command == ca.CreateChannel {
			subscriptions, created = ca.Subscribing(m.Second, m.First, ca.Double+ca.WithTime, 1, ca.OnValue|ca.OnAlarm).Append(subscriptions), created+1
		}
	}
	go conn.Write(subscriptions) //nolint:errcheck // likewise
	check(conn.SetReadDeadline(time.Now().Add(length)))
	const updateSize = 40
	theirs, size := discard(source)
	return []row{{"EPICS, 5,000 PVs at 10 Hz", ours, receiving, millions(size/updateSize, theirs), perCPUSecond, 0, 0}}
}

// compareMQTT has mosquitto_pub send numbers at QoS 1.
func compareMQTT() []row {
	const count = 50_000
	address := freeAddress()
	host, port, _ := net.SplitHostPort(address)
	defer serve(address, fmt.Sprintf("listener %s %s\nallow_anonymous true\nmax_queued_messages 0\n", port, host), nil, *servers+"/sbin/mosquitto", "-c")()
	publish := func(topic string) {
		publisher := exec.CommandContext(ctx, *servers+"/bin/mosquitto_pub", "-h", host, "-p", port, "-q", "1", "-t", topic, "-l")
		publisher.Stdin = strings.NewReader(strings.Repeat("21.5\n", count))
		check(publisher.Run())
	}

	d := start(setup{more: fmt.Sprintf("  plant: {type: mqtt, broker: 'mqtt://%s', subscriptions: [{filter: 'lab/{coil_id}', payload: number, topic: volts}]}\n", address)})
	time.Sleep(time.Second)
	ours := d.measured("volts", func() {
		for publish("lab/a"); d.feed("plant").Samples < count; {
			time.Sleep(100 * time.Millisecond)
		}
	}).rate()
	d.stop()

	arrived := make(chan struct{}, count)
	client := paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(must(new(net.Dialer).DialContext(ctx, "tcp", address))),
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(paho.PublishReceived) (bool, error) {
			arrived <- struct{}{}
			return true, nil
		}},
	})
	must(client.Connect(ctx, &paho.Connect{ClientID: "baseline", CleanStart: true, KeepAlive: 30}))
	must(client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "other", QoS: 1}}}))
	theirs := cpuOf(func() {
		publish("other")
		for range count {
			<-arrived
		}
	})
	check(client.Disconnect(&paho.Disconnect{}))
	return []row{{"MQTT at QoS 1", ours, receiving, millions(count, theirs), perCPUSecond, 0, 0}}
}
