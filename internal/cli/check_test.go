package cli_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestCheckPrintsEveryTopicOfTheReferenceAndTouchesNothing(t *testing.T) {
	s, config := newShell(t), string(testenv.ReadShared(t, "reference.yaml"))
	s.write("reference.yaml", config)
	printed := s.expect("check -c reference.yaml", 0, "burner.audit audit event_id 1 kept for ever")
	declared := regexp.MustCompile(`(?m)^  ([\w.]+\.\w+):`).FindAllStringSubmatch(config, -1)
	if len(declared) != 17 {
		t.Errorf("the reference declares %d topics, want 17", len(declared))
	}
	for _, match := range declared {
		if !strings.Contains(printed, "\n"+match[1]+" ") || !strings.Contains(printed, "\ndlq."+match[1]+" ") {
			t.Errorf("%s or its dead letters are not listed", match[1])
		}
	}
	if files, _ := os.ReadDir(s.folder); len(files) != 1 {
		t.Errorf("check left %v", files)
	}
}

func TestTheShippedConfigsPass(t *testing.T) {
	s := newShell(t)
	for _, machine := range []string{"breeder", "burner"} {
		s.write("c.yaml", readFile(t, "../../configs/"+machine+".yaml"))
		s.expect("check -c c.yaml", 0, machine+".audit")
	}
	s.write("c.yaml", s.expect("init", 0))
	s.expect("check -c c.yaml --json", 0, `"machines": [ "breeder" ]`)
	s.expect("schema", 0, `"$schema"`, `"tier_after"`)
}

func TestCheckNamesBothEventsThatCollideOrOffersABetterName(t *testing.T) {
	s := newShell(t)
	for _, c := range []struct {
		names   []string
		code    int
		message string
	}{
		{[]string{"system>prod.app.started.v1", "systemprod.app.started.v1"}, 1, "both clean to"},
		{[]string{"systemprod.app.started.v1", "system>prod.app.started.v1"}, 1, "both clean to"},
		{[]string{"order.xp_earned.v1", "order.xp.earned.v1"}, 1, "Kafka takes . and _ for the same"},
		{[]string{"order.created"}, 1, `it must end in a version such as v1; did you mean "order.created.v1"?`},
		{[]string{"order.payment*success.v1"}, 0, "order.paymentsuccess.v1"},
	} {
		config := "topics:\n"
		for _, name := range c.names {
			config += fmt.Sprintf("  %q: {class: event, naming: versioned}\n", name)
		}
		s.write("c.yaml", config)
		s.expect("check -c c.yaml", c.code, append(c.names, c.message)...)
	}
}

func TestAnAPIBeyondLoopbackNeedsPrincipals(t *testing.T) {
	const config = "http: {listen: '0.0.0.0:9470'}\ntopics: {a.lost: {class: event}}\n"
	s := newShell(t)
	s.write("c.yaml", config)
	s.expect("check -c c.yaml", 1, "principals")
	s.write("c.yaml", config+"principals: {a: {role: sender, token: t}}\n")
	s.expect("check -c c.yaml", 0)
}
