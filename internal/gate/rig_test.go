package gate

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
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

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/gate/lineage"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/publish"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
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

// rig is a gate named main on a fake broker, with a publisher for its audit log.
type rig struct {
	*testing.T
	broker   *kfake.Cluster
	cluster  *kafka.Cluster
	folder   string
	instance string
	signer   *chain.Signer
	gate     *Gate
	stop     func()

	mu      sync.Mutex
	counted map[string]int
}

type quietObserver struct{}

func (quietObserver) Synced(string, int)                 {}
func (quietObserver) Damaged(string, int64, bool, error) {}
func (quietObserver) Add(float64)                        {}

func newRig(t *testing.T) *rig {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, commandTopic, auditTopic))
	testenv.Must(t, err)
	t.Cleanup(broker.Close)
	cluster, err := kafka.Connect(kafka.Options{Brokers: broker.ListenAddrs(), Compression: "none"})
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	return (&rig{T: t, broker: broker, cluster: cluster}).another(chainKey)
}

// another starts a further gate on the same broker. Every gate trusts chainKey.
func (r *rig) another(key ed25519.PrivateKey) *rig {
	other := &rig{
		T: r.T, broker: r.broker, cluster: r.cluster, instance: rand.Text(), signer: &chain.Signer{Key: key},
		stop: func() {}, counted: map[string]int{},
	}
	other.startIn(r.TempDir())
	return other
}

// startIn replaces the gate with one that has that data directory.
func (r *rig) startIn(folder string) {
	r.stop()
	books, err := ledger.Open(jsonfile.Folder(filepath.Join(folder, "ledger")))
	testenv.Must(r, err)
	logs, err := spool.Open(spool.Options{FS: disk.OS, Folder: filepath.Join(folder, "spool"), MaxSize: 64 << 20, Observer: quietObserver{}, Ledger: books})
	testenv.Must(r, err)
	cold, err := archive.Open(archive.Options{
		Store: coldstore.NewFolder(disk.OS, r.TempDir(), "test"), IndexFolder: r.TempDir(), Memory: jsonfile.Folder(r.TempDir()),
	})
	testenv.Must(r, err)
	publisher := publish.New(publish.Options{
		Log: logs.Log(auditTopic), Book: books.Book(auditTopic), Cluster: r.cluster, Sign: r.signer.Sign, Health: &health.Board{}, Grace: time.Hour,
		TopicMissing: func(context.Context, int) {}, Published: quietObserver{}, Rewinds: quietObserver{},
	})
	ctx, cancel := context.WithCancel(context.Background())
	var publishing sync.WaitGroup
	publishing.Go(func() { publisher.Run(ctx) })
	publishing.Go(func() { _ = logs.Log(auditTopic).KeepSynced(ctx) })
	r.folder = folder
	r.stop = sync.OnceFunc(func() {
		testenv.Must(r, r.gate.Configure(nil))
		cancel()
		publishing.Wait()
		testenv.Must(r, errors.Join(logs.Close(), cold.Close()))
	})
	r.Cleanup(r.stop)

	bookmarks := jsonfile.Folder(filepath.Join(folder, "bookmarks"))
	keys := &chain.Keyring{Archive: cold, Listed: chain.Trust(publicOf(chainKey)), Own: chain.Trust(r.signer.Public())}
	r.gate, err = Open(ctx, Options{
		Cluster: r.cluster, Audit: &chain.Audit{Spool: logs, Bookmarks: bookmarks}, Signer: r.signer, Bookmarks: bookmarks, Instance: r.instance,
		Records: &lineage.Reader{Cluster: r.cluster, Keys: keys, Settle: func(context.Context, string) bool { return true }},
		Decided: func(_, decision string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.counted[decision]++
		},
	})
	testenv.Must(r, err)
	testenv.Must(r, r.gate.Configure(&Settings{
		Name: "main", TokenKeys: []ed25519.PublicKey{publicOf(spareTokenKey), publicOf(tokenKey)}, LongestLife: time.Hour, Topics: []string{commandTopic},
	}))
}

func publicOf(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// onNextProduce calls act when the broker is next sent a command. A response or an error stands in for the broker's own.
func (r *rig) onNextProduce(act func(*kmsg.ProduceRequest) (kmsg.Response, error)) {
	r.onNextProduceTo(commandTopic, act)
}

func (r *rig) onNextProduceTo(topic string, act func(*kmsg.ProduceRequest) (kmsg.Response, error)) {
	id := r.broker.TopicInfo(topic).TopicID
	r.broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		produce := request.(*kmsg.ProduceRequest)
		if produce.Topics[0].Topic != topic && produce.Topics[0].TopicID != id {
			return nil, nil, false
		}
		r.broker.DropControl()
		response, err := act(produce)
		return response, err, response != nil || err != nil
	})
}

// produce writes a record as any client of Kafka could.
func (r *rig) produce(record *kgo.Record) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.broker.ListenAddrs()...))
	testenv.Must(r, err)
	defer client.Close()
	testenv.Must(r, client.ProduceSync(r.Context(), record).FirstErr())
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

// decisions returns those in this gate's own spool.
func (r *rig) decisions() (decisions []chain.Decision) {
	log := r.gate.Audit.Spool.Log(auditTopic)
	for reader := log.NewReader(log.Oldest()); reader.Position() < log.Synced(); {
		entries, err := reader.Next()
		testenv.Must(r, err)
		for _, entry := range entries {
			var d chain.Decision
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
		got = append(got, d.Kind)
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
