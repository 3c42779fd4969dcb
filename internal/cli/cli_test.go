package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestAMistakeExitsWithItsCodeAndPrintsNoResult(t *testing.T) {
	s := newShell(t)
	broker := daemontest.NewBroker(t)
	broker.Stop() // its port now hangs up on every caller
	for _, c := range []struct {
		line    string
		code    int
		message string
	}{
		{"", 2, "Usage: ingestd"},
		{"chekc", 2, `"check"`},
		{"run", 2, "--config"},
		{"state a.b.c --delete", 2, "needs a key"},
		{"read a.b.c --from -1h --from -2h", 2, "--from is given more than once"},
		{"read a.b.c --from noon", 2, "noon"},
		{"token a.commands k body --signing-key k --gate main --ttl 1ms", 2, "--ttl"},
		{"check -c absent.yaml", 1, "absent.yaml"},
		{"broker --listen 0.0.0.0:0 --data data", 1, "loopback"},
		{"status --url " + broker.Address(), 1, "no answer from a daemon at " + broker.Address()},
	} {
		if got := s.run(c.line); got.Code != c.code || got.Stdout != "" || !strings.Contains(got.Stderr, c.message) {
			t.Errorf("ingestd %s: got %+v, want %d with %q", c.line, got, c.code, c.message)
		}
	}
}

func TestEveryVerbHasAnExampleAndIsInTheReference(t *testing.T) {
	s, reference := newShell(t), readFile(t, "../../docs/reference.md")
	verbs := regexp.MustCompile(`(?m)^  (([a-z]+)(?: ([a-z]+))?) +[A-Z]`).FindAllStringSubmatch(s.expect("--help", 0), -1)
	if len(verbs) < 25 {
		t.Fatalf("the help lists only %d verbs", len(verbs))
	}
	for _, match := range verbs {
		verb, first, second := match[1], match[2], match[3]
		if _, example, _ := strings.Cut(s.expect("help "+verb, 0), "Example:"); !strings.Contains(example, "ingestd "+verb) {
			t.Errorf("the help of %s has no example", verb)
		}
		if !regexp.MustCompile("`" + first + "\\b[^`]*" + second).MatchString(reference) {
			t.Errorf("docs/reference.md lacks the verb %s", verb)
		}
	}
}

func TestCompletionOffersVerbsFlagsAndTopics(t *testing.T) {
	s, _ := shellOf(t, daemontest.Config)
	s.expect("completion bash", 0, "-C ingestd")
	for line, want := range map[string]string{"rea": "read", "read --prev": "--previous", "keys m.d.coi": "m.d.coils", "dlq list un": "unrouted", "shot list ": "m"} {
		asking := shell{t, s.folder, append([]string{"COMP_LINE=ingestd " + line}, s.env...)}
		if got := asking.expect("", 0); got != want+"\n" {
			t.Errorf("%q is completed with %q, want %s", line, got, want)
		}
	}
}

func TestTheVersionNamesTheProgramAndItsGo(t *testing.T) {
	newShell(t).expect("--version", 0, "ingestd ", ", go1.")
}
