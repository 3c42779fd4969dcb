package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/topology"
)

type keygenVerb struct {
	Name string `arg:"" help:"The path of the two files, without .key and .pub."`
}

func (v *keygenVerb) Run() error {
	if err := chain.GenerateKeys(v.Name); err != nil {
		return err
	}
	fmt.Printf("Wrote %s.key, which stays secret, and %[1]s.pub.\n", v.Name)
	return nil
}

type tokenVerb struct {
	Topic      string        `arg:"" predictor:"topic" help:"The command topic."`
	Key        string        `arg:"" help:"The command's key."`
	Body       string        `arg:"" help:"A file with the exact bytes that will be sent; - is stdin."`
	SigningKey string        `required:"" placeholder:"FILE" help:"A private key whose public half is among gate.token_keys."`
	Gate       string        `required:"" placeholder:"NAME" help:"The gate's name."`
	By         string        `placeholder:"NAME" help:"Who approved, for the audit."`
	Proposal   string        `placeholder:"ID" help:"The proposal that the command comes from."`
	TTL        time.Duration `default:"1m" help:"How long the token, and the command, are good for."`
}

func (v *tokenVerb) Run() error {
	if v.TTL < time.Second {
		return usageError{fmt.Errorf("--ttl must be at least 1s, and is %s", v.TTL)}
	}
	key, err := chain.ReadPrivateKey(v.SigningKey)
	if err != nil {
		return err
	}
	body, err := readBody(v.Body)
	if err != nil {
		return err
	}
	token, err := gate.Mint(key, &gate.Command{Topic: v.Topic, Key: v.Key, Body: body}, gate.Grant{Gate: v.Gate, Proposal: v.Proposal, By: v.By, Lifetime: v.TTL})
	if err == nil {
		fmt.Println(token)
	}
	return err
}

// readBody returns the bytes of a file, or of stdin for "-".
func readBody(file string) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(os.Stdin)
	}
	return os.ReadFile(file)
}

type rotateVerb struct {
	Config string `short:"c" required:"" type:"existingfile" placeholder:"FILE" help:"The daemon's config."`
}

func (v *rotateVerb) Run() error {
	c, err := config.Load(v.Config)
	if err != nil {
		return err
	} else if c.Chain.SigningKey != "" {
		return errors.New("the config names its own chain.signing_key: make a pair with `ingestd keygen`, and name that instead")
	}
	lock, err := disk.Lock(c.DataDir)
	if err != nil {
		return fmt.Errorf("stop the daemon first: %w", err)
	}
	defer lock.Close()
	public, err := chain.OwnKeys(c.DataDir).Rotate()
	if err == nil {
		fmt.Printf("The daemon has a new key. Give %s to each actuator, and add it to any chain.trusted_keys. The older public keys are kept.\n", public)
	}
	return err
}

type verifyVerb struct {
	clusterFlags
	Topic string `arg:"" predictor:"topic" help:"A command or audit topic."`
}

func (v *verifyVerb) Run(ctx context.Context) error {
	c, cluster, err := v.connect()
	if err != nil {
		return err
	}
	defer cluster.Close()
	topic, err := c.Rules.Topology.Find(v.Topic)
	if err != nil {
		return err
	} else if !topic.Class.Permanent() {
		return fmt.Errorf("%s is of the class %s, and only command and audit topics are chained", topic.Name, topic.Class)
	}
	trusted, err := c.Trusted()
	if err != nil {
		return fmt.Errorf("there is no key to check the signatures with; list the daemons' public keys in chain.trusted_keys: %w", err)
	}
	store, err := c.Cold.Open("", "")
	if err != nil {
		return err
	}
	report, err := chain.Verify(ctx, cluster, store, trusted, topic.Name, c.Rules.Topology.Lookup(topology.CommandsName(topic.Name)) != nil)
	if err != nil {
		return err
	}
	if v.JSON {
		err = printJSON(report)
	} else {
		printReport(topic.Name, c.Cold.String(), report)
	}
	if len(report.Problems) > 0 {
		return fmt.Errorf("%s does not verify: see the problems above (%d)", topic.Name, len(report.Problems))
	}
	return err
}

func printReport(topic, cold string, report *chain.Report) {
	for _, problem := range report.Problems {
		fmt.Println("PROBLEM", printable(problem))
	}
	if len(report.Problems) == 0 {
		fmt.Printf("%s verifies. Records: %d, of which resent after a fault: %d. Chains: %d.\n", topic, report.Records, report.Resent, report.Chains)
	}
	if report.Uncovered > 0 || report.Records == 0 {
		fmt.Printf("Records that no head in %s covers: %d. Records that were removed after the last head cannot be detected.\n", cold, report.Uncovered)
	}
}
