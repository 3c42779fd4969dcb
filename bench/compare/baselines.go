package main

import (
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/bench"
)

const (
	channels = 32
	mebibyte = 1 << 20

	perCPUSecond   = "M samples/CPU s"
	perSecond      = "M samples/s"
	bytesPerSample = "bytes/sample"
	firstRelease   = "the first release"
)

func millions(samples int, took time.Duration) float64 {
	return float64(samples) / took.Seconds() / 1e6
}

func cpuOf(work func()) time.Duration {
	runtime.GC()
	began := bench.CPU(syscall.RUSAGE_SELF)
	work()
	return bench.CPU(syscall.RUSAGE_SELF) - began
}

// sendFrames writes at least that many samples as fast as they are taken, and returns how many it wrote.
func sendFrames(to io.Writer, digitizer *bench.Digitizer, samples int) (sent int) {
	for sent < samples {
		rows := min(mebibyte/4/digitizer.Channels, (samples-sent-1)/digitizer.Channels+1)
		must(to.Write(digitizer.Next(rows)))
		sent += rows * digitizer.Channels
	}
	return sent
}

// socketPair returns both ends of a TCP connection, the first as a file whose calls block its thread.
func socketPair() (*os.File, net.Conn) {
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	defer listener.Close()
	far := must(new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String()))
	near := must(listener.Accept())
	defer near.Close()
	file := must(near.(*net.TCPConn).File())
	check(syscall.SetNonblock(int(file.Fd()), false))
	return file, far
}

// relay does the least that a durable forwarder can, and returns its rate by its own thread's CPU time and by the clock.
func relay(digitizer *bench.Digitizer, samples int) (byCPU, byClock float64) {
	const fileSize, syncEvery = 64 * mebibyte, 20 * time.Millisecond
	in, sender := socketPair()
	out, sink := socketPair()
	file := must(os.CreateTemp("", "relay"))
	defer os.Remove(file.Name())
	defer file.Close()
	must(file.Write(make([]byte, fileSize)))
	check(file.Sync())

	var ends sync.WaitGroup
	defer ends.Wait()
	defer in.Close()
	defer out.Close()
	ends.Go(func() {
		defer sender.Close()
		sendFrames(sender, digitizer, samples)
	})
	ends.Go(func() {
		defer sink.Close()
		for buffer, err := make([]byte, mebibyte), error(nil); err == nil; {
			_, err = sink.Read(buffer)
		}
	})

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	buffer, table, relayed := make([]byte, mebibyte), crc32.MakeTable(crc32.Castagnoli), 0
	began, cpu := time.Now(), bench.CPU(syscall.RUSAGE_THREAD)
	for synced := began; ; {
		n, _ := io.ReadFull(in, buffer)
		if n == 0 {
			break
		}
		crc32.Checksum(buffer[:n], table)
		must(file.WriteAt(buffer[:n], int64(relayed%fileSize)))
		if relayed += n; time.Since(synced) >= syncEvery {
			check(syscall.Fdatasync(int(file.Fd())))
			synced = time.Now()
		}
		must(out.Write(buffer[:n]))
	}
	samples = relayed / digitizer.Type.Size()
	return millions(samples, bench.CPU(syscall.RUSAGE_THREAD)-cpu), millions(samples, time.Since(began))
}

func newTopic(broker string, options ...kgo.Opt) *kgo.Client {
	topic := fmt.Sprintf("baseline%d", time.Now().UnixNano())
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic))...))
	must(kadm.NewClient(client).CreateTopic(ctx, 4, 1, nil, topic))
	check(client.ProduceSync(ctx, kgo.StringRecord("")).FirstErr())
	return client
}
