package cli_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestAPlanChangesNothingAndApplyChangesAllOrNothing(t *testing.T) {
	const coils = "topics:\n  m.d.coils: {class: measurement, key: k, fields: {value: {type: int64}}, "
	s, rig := stoppedSite(t, coils+"partitions: 2}")
	for range 2 {
		s.expect("topology plan -c ingestd.yaml", 0, "+ topic m.d.coils: kept 72h")
	}
	s.expect("topology apply -c ingestd.yaml", 0, "Applied.")
	s.expect("topology apply -c ingestd.yaml", 0, "No changes")

	rig.Configure(coils + "partitions: 8}\n  m.door.opened: {class: event}")
	s.expect("topology apply -c ingestd.yaml", 1, "would move keys", "nothing was changed")
	rig.Configure(coils + "partitions: 2, retention: 48h}\n  m.door.opened: {class: event}")
	s.expect("topology plan -c ingestd.yaml --json", 0, "topic m.door.opened")
	s.expect("topology apply -c ingestd.yaml", 0, "+ topic m.door.opened", "~ topic m.d.coils: retention.ms 259200000 -> 172800000")
	s.expect("topology apply -c ingestd.yaml --user admin", 2, "INGESTD_KAFKA_PASSWORD")

	rig.Start()
	for event, topic := range map[string]string{"created": "m.door.opened", "changed": "m.d.coils"} {
		if told := rig.Call(http.MethodGet, "/v1/records/local.ingestd.daq.topic."+event, ""); !strings.Contains(told, `"ce_subject":"`+topic+`"`) {
			t.Errorf("no event says that %s was %s: %s", topic, event, told)
		}
	}
}
