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

const (
	// items is the count of PVs or nodes that a server updates ten times a second.
	items       = 5000
	measuredFor = 12 * time.Second
)

func itemNames() (names []string) {
	for item := range items {
		names = append(names, fmt.Sprint("P", item))
	}
	return names
}

// startIOC returns where a program of EPICS Base answers over Channel Access, and over PVAccess if it speaks that.
func startIOC(program string) (ca, pva string, stop func()) {
	var records strings.Builder
	for _, name := range itemNames() {
		fmt.Fprintf(&records, "record(calc, %s) { field(SCAN, \".1 second\") field(CALC, RNDM) }\n", name)
	}
	ca, pva = freeAddress(), freeAddress()
	_, caPort, _ := net.SplitHostPort(ca)
	_, pvaPort, _ := net.SplitHostPort(pva)
	env := []string{"EPICS_CA_SERVER_PORT=" + caPort, "EPICS_PVAS_SERVER_PORT=" + pvaPort, "EPICS_PVA_BROADCAST_PORT=" + pvaPort}
	for _, protocol := range []string{"EPICS_CA", "EPICS_PVA"} {
		env = append(env, protocol+"_AUTO_ADDR_LIST=NO", protocol+"_ADDR_LIST=127.0.0.1",
			protocol+"S_INTF_ADDR_LIST=127.0.0.1", protocol+"S_AUTO_BEACON_ADDR_LIST=NO", protocol+"S_BEACON_ADDR_LIST=127.0.0.1")
	}
	return ca, pva, serve(ca, records.String(), env, must(filepath.Glob(*servers + "/epics/bin/*/" + program))[0], "-S", "-d")
}

// monitored returns what feeds of all the items cost, once each has a value. The feeds run at the same time, each in a daemon of its own.
// Their settings end with the name of the list.
func monitored(list []string, feeds ...string) []cost {
	var daemons []*daemon
	for _, settings := range feeds {
		d := start(setup{more: fmt.Sprintf("  items: {topic: volts, %s: [%s]}\n", settings, strings.Join(list, ", "))})
		defer d.stop()
		for giveUp := time.Now().Add(time.Minute); d.feed("items").Samples < 4*items; time.Sleep(time.Second) {
			if time.Now().After(giveUp) {
				panic(fmt.Sprint("hardly any values have come: ", d.status.Problems))
			}
		}
		daemons = append(daemons, d)
	}
	time.Sleep(2 * time.Second)
	costs, began := make([]cost, len(daemons)), time.Now()
	for i, d := range daemons {
		costs[i].samples, costs[i].cpu = int(d.feed("items").Samples), d.cpu()
	}
	time.Sleep(measuredFor)
	for i, d := range daemons {
		c := &costs[i]
		c.cpu, c.clock = d.cpu()-c.cpu, time.Since(began)
		c.samples = int(d.feed("items").Samples) - c.samples
		fmt.Printf("  %.0f updates a second\n", float64(c.samples)/c.clock.Seconds())
	}
	return costs
}

func epicsFeed(protocol, address string) string {
	return fmt.Sprintf("type: epics, protocol: %s, addresses: ['%s'], pvs", protocol, address)
}

// comparePVAccess monitors the same records of one IOC over both protocols at once. The IOC works much harder for
// PVAccess, and that would otherwise slow only one of the two daemons, with which it shares the processor.
func comparePVAccess() []row {
	ca, pva, stop := startIOC("softIocPVA")
	defer stop()
	costs := monitored(itemNames(), epicsFeed("pva", pva), epicsFeed("ca", ca))
	return []row{{"PVAccess, 5,000 PVs at 10 Hz", costs[0].rate(), "Channel Access", costs[1].rate(), perCPUSecond, 1, 0}}
}

// compareOPCUA scales the daemon's CPU time up to ten updates a second of each node, since the server may not keep that pace.
func compareOPCUA() []row {
	address := freeAddress()
	defer serve(address, "", nil, *python, "test/bench_opcua.py", address, fmt.Sprint(items))()
	var nodes []string
	for _, name := range itemNames() {
		nodes = append(nodes, fmt.Sprintf("'ns=2;s=%s'", name))
	}
	c := monitored(nodes, fmt.Sprintf("type: opcua, url: 'opc.tcp://%s', nodes", address))[0]
	return []row{{"OPC UA, 5,000 nodes at 10 Hz", c.cpu.Seconds() * 10 * items / float64(c.samples), "half a core", 0.5, "cores", 0, 1}}
}

// compareEPICS has softIoc update 5,000 PVs ten times a second.
func compareEPICS() []row {
	address, _, stop := startIOC("softIoc")
	defer stop()
	names := itemNames()
	ours := monitored(names, epicsFeed("ca", address))[0].rate()

	conn := must(new(net.Dialer).DialContext(ctx, "tcp", address))
	defer conn.Close()
	requests, source := ca.Message{Command: ca.Version, Count: ca.MinorVersion}.Append(nil), bufio.NewReader(conn)
	for id, name := range names {
		requests = ca.Message{Command: ca.CreateChannel, First: uint32(id), Second: ca.MinorVersion, Payload: ca.Text(name)}.Append(requests)
	}
	go conn.Write(requests) //nolint:errcheck // the reading fails too
	var subscriptions []byte
	for m, created := (ca.Message{}), 0; created < items; {
		if check(m.Read(source)); m.Command == ca.CreateChannel {
			subscriptions, created = ca.Subscribing(m.Second, m.First, ca.Double+ca.WithTime, 1, ca.OnValue|ca.OnAlarm).Append(subscriptions), created+1
		}
	}
	go conn.Write(subscriptions) //nolint:errcheck // likewise
	check(conn.SetReadDeadline(time.Now().Add(measuredFor)))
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
