package gate

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool"
)

const (
	commandTopic = "m.commands"
	auditTopic   = "m.audit"
	openValve    = `{"open": true}`
)

func keyOf(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize))
}

var tokenKey, spareTokenKey, strangerKey, chainKey = keyOf(1), keyOf(2), keyOf(3), keyOf(4)

// rig is a gate named main on a fake broker. Nothing publishes its audit log, so that stays in the spool.
type rig struct {
	*testing.T
	broker  *kfake.Cluster
	cluster *kafka.Cluster
	folder  string
	gate    *Gate
	stop    func()

	mu      sync.Mutex
	counted map[string]int
}

type quietObserver struct{}

func (quietObserver) Synced(string, int)                 {}
func (quietObserver) Damaged(string, int64, bool, error) {}

func newRig(t *testing.T) *rig {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, commandTopic))
	testenv.Must(t, err)
	t.Cleanup(broker.Close)
	cluster, err := kafka.Connect(kafka.Options{Brokers: broker.ListenAddrs(), Compression: "none"})
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	r := &rig{T: t, broker: broker, cluster: cluster, stop: func() {}, counted: map[string]int{}}
	r.startIn(t.TempDir())
	return r
}

// startIn replaces the gate with one that has that data directory.
func (r *rig) startIn(folder string) {
	r.stop()
	logs, err := spool.Open(spool.Options{FS: disk.OS, Folder: filepath.Join(folder, "spool"), MaxSize: 64 << 20, Observer: quietObserver{}})
	testenv.Must(r, err)
	ctx, cancel := context.WithCancel(context.Background())
	var syncing sync.WaitGroup
	syncing.Go(func() { _ = logs.Log(auditTopic).KeepSynced(ctx) })
	r.folder = folder
	r.stop = sync.OnceFunc(func() {
		cancel()
		syncing.Wait()
		testenv.Must(r, logs.Close())
	})
	r.Cleanup(r.stop)

	bookmarks := jsonfile.Folder(filepath.Join(folder, "bookmarks"))
	r.gate, err = Open(ctx, Options{
		Cluster: r.cluster, Audit: &chain.Audit{Spool: logs, Bookmarks: bookmarks}, Signer: &chain.Signer{Key: chainKey}, Bookmarks: bookmarks,
		Decided: func(_, decision string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.counted[decision]++
		},
	})
	testenv.Must(r, err)
	r.gate.Settings.Store(&Settings{Name: "main", TokenKeys: []ed25519.PublicKey{
		spareTokenKey.Public().(ed25519.PublicKey), tokenKey.Public().(ed25519.PublicKey),
	}})
}

// onNextProduce calls act when the broker gets its next produce request. A response or an error stands in for the broker's own.
func (r *rig) onNextProduce(act func(*kmsg.ProduceRequest) (kmsg.Response, error)) {
	r.broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.broker.DropControl()
		response, err := act(request.(*kmsg.ProduceRequest))
		return response, err, response != nil || err != nil
	})
}

// copyFolder returns the data directory as a crash would leave it now.
func (r *rig) copyFolder() string {
	copied := r.TempDir()
	if err := os.CopyFS(copied, os.DirFS(r.folder)); err != nil {
		r.Error(err)
	}
	return copied
}

// claims returns those of a valid token, with changes. A nil value removes its claim.
func claims(id string, changes jwt.MapClaims) jwt.MapClaims {
	all := jwt.MapClaims{
		"aud": "main", "topic": commandTopic, "sub": "GV1", "jti": id,
		"body_sha256": hashOf([]byte(openValve)), "exp": time.Now().Add(time.Hour).Unix(),
	}
	for name, value := range changes {
		all[name] = value
		if value == nil {
			delete(all, name)
		}
	}
	return all
}

func (r *rig) sign(method jwt.SigningMethod, key any, claims jwt.MapClaims) string {
	token, err := jwt.NewWithClaims(method, claims).SignedString(key)
	testenv.Must(r, err)
	return token
}

func (r *rig) token(id string, changes jwt.MapClaims) string {
	return r.sign(jwt.SigningMethodEdDSA, tokenKey, claims(id, changes))
}

func commandWith(token string) *Command {
	return &Command{Topic: commandTopic, Key: "GV1", Body: []byte(openValve), Principal: "ann", Token: token}
}

func (r *rig) submit(token string) error {
	_, err := r.gate.Submit(r.Context(), commandWith(token))
	return err
}

// commands returns the link of each record in the command topic.
func (r *rig) commands() (links []chain.Link) {
	partitions, err := r.cluster.Partitions(r.Context(), commandTopic)
	testenv.Must(r, err)
	_, err = r.cluster.Scan(r.Context(), &partitions[0], 0, func(record *kgo.Record) error {
		if string(record.Key) != "GV1" || string(record.Value) != openValve {
			r.Errorf("a command has the key %q and the body %q", record.Key, record.Value)
		}
		link, err := chain.ReadLink(record)
		links = append(links, link)
		return err
	})
	testenv.Must(r, err)
	return links
}

func (r *rig) decisions() (decisions []decision) {
	log := r.gate.Audit.Spool.Log(auditTopic)
	for reader := log.NewReader(log.Oldest()); reader.Position() < log.Synced(); {
		entries, err := reader.Next()
		testenv.Must(r, err)
		for _, entry := range entries {
			var d decision
			testenv.Must(r, json.Unmarshal(entry.Value, &d))
			decisions = append(decisions, d)
		}
	}
	return decisions
}

func (r *rig) wantDecisions(want ...string) {
	r.Helper()
	var got []string
	for _, d := range r.decisions() {
		got = append(got, d.Decision)
	}
	if !slices.Equal(got, want) {
		r.Errorf("the audit log has %q, want %q", got, want)
	}
}

// wantIssued checks the jti of every command in the topic.
func (r *rig) wantIssued(want ...string) {
	r.Helper()
	var got []string
	for _, link := range r.commands() {
		got = append(got, link.ID)
	}
	if !slices.Equal(got, want) {
		r.Errorf("the command topic has %q, want %q", got, want)
	}
}
