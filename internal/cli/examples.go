package cli

import "strings"

// example is what kong shows below a verb's summary.
func example(commands ...string) string {
	return "Example:\n\n  ingestd " + strings.Join(commands, "\n  ingestd ")
}

func (*demoVerb) Help() string   { return example("demo") }
func (*initVerb) Help() string   { return example("init > ingestd.yaml") }
func (*runVerb) Help() string    { return example("run -c ingestd.yaml --log-format text") }
func (*checkVerb) Help() string  { return example("check -c ingestd.yaml") }
func (*brokerVerb) Help() string { return example("broker --listen 127.0.0.1:9092 --data broker") }

func (*readVerb) Help() string {
	return example("read breeder.magnetics.mirnov --shot 22471 --key M01 --t0 0 --t1 0.02",
		"read burner.dec.output --from -1h --points 2000 --format parquet > hour.parquet")
}

func (*keysVerb) Help() string  { return example("keys breeder.magnetics.mirnov --shot 22471") }
func (*tailVerb) Help() string  { return example("tail 'breeder.diag.>'") }
func (*stateVerb) Help() string { return example("state burner.plug.field east") }

func (*statsVerb) Help() string {
	return example("stats breeder.magnetics.mirnov --shot 22400..22471 --key M01 --stat max --format csv")
}

func (*exportVerb) Help() string { return example("export breeder --shot 22471 --out shot-22471") }

func (*correctVerb) Help() string {
	return example(`correct breeder.magnetics.mirnov --key M01 --from 2025-03-01 --gain 1.02 --why "calibrated again" --dry-run`,
		`correct breeder.magnetics.mirnov --shot 22400..22471 --swap M03,M04 --why "the cables were crossed"`)
}

func (*correctionsVerb) Help() string {
	return example("corrections breeder", `corrections breeder --undo c17 --why "it was the other probe"`)
}

func (*versionsVerb) Help() string {
	return example("versions breeder.plasma.equilibrium --shot 22471")
}
func (*retireVerb) Help() string {
	return example("retire breeder.magnetics.mirnov --before 2020-01-01")
}

func (*sendVerb) Help() string {
	return example("send breeder.diag.scope scope.csv --shot 22471 --dry-run", "send breeder.plasma.equilibrium efit.csv --shot 22471 --replace")
}

func (*shotVerb) Help() string { return example("shot start breeder 22471", "shot show breeder 22471") }

func (*announceVerb) Help() string {
	return example("shot start breeder 22471", "shot trigger breeder 22471 --at 2025-03-01T12:00:00.5Z", "shot end breeder 22471")
}

func (*shotGoneVerb) Help() string {
	return example(`shot gone breeder --topic breeder.magnetics.mirnov --key M07 --why "the coil was removed"`)
}

func (*shotSetVerb) Help() string {
	return example("shot set breeder 22471 ip=1.2e6 gas=D2 disrupted=false")
}
func (*shotNoteVerb) Help() string {
	return example(`shot note breeder 22471 "a locked mode from 0.3 s"`)
}
func (*shotListVerb) Help() string {
	return example("shot list breeder --where 'ip>1e6' --where gas=D2")
}
func (*shotShowVerb) Help() string { return example("shot show breeder 22471") }
func (*flushVerb) Help() string    { return example("flush") }
func (*statusVerb) Help() string   { return example("status --url http://daq1:9470") }

func (*gapsVerb) Help() string     { return example("gaps list") }
func (*listGapsVerb) Help() string { return example("gaps list breeder.magnetics.mirnov") }

func (*acceptGapsVerb) Help() string {
	return example(`gaps accept breeder.magnetics.mirnov --why "the broker's disk failed"`)
}

func (*dlqVerb) Help() string       { return example("dlq list unrouted", "dlq replay unrouted") }
func (*dlqListVerb) Help() string   { return example("dlq list breeder.magnetics.coil_current") }
func (*dlqReplayVerb) Help() string { return example("dlq replay breeder.magnetics.coil_current") }

func (*topologyVerb) Help() string { return example("topology plan -c ingestd.yaml") }

func (*planVerb) Help() string {
	return example("topology plan -c ingestd.yaml", "topology apply -c ingestd.yaml --user admin")
}

func (*browseVerb) Help() string { return example("browse opc.tcp://127.0.0.1:4840") }

func (*keygenVerb) Help() string { return example("keygen keys/gating") }
func (*verifyVerb) Help() string { return example("verify -c ingestd.yaml breeder.audit") }

func (*rotateVerb) Help() string { return example("rotate -c ingestd.yaml") }

func (*proposeVerb) Help() string {
	return example("propose breeder.proposals 22471 open.json --for valve1 --evidence 'breeder.magnetics.mirnov?shot=22470&key=M01'")
}

func (*proposalsVerb) Help() string { return example("proposals breeder.proposals --state open") }

func (*refuseVerb) Help() string {
	return example(`refuse breeder.proposals "$PROPOSAL" --why "too close to the limit"`)
}

func (*tokenVerb) Help() string {
	return example("token breeder.commands valve1 open.json --signing-key keys/gating.key --gate main")
}

func (*issueVerb) Help() string {
	return example(`issue breeder.commands valve1 open.json --command-token "$TOKEN"`)
}

func (*reportVerb) Help() string { return example(`report breeder.commands "$JTI" carried_out`) }
func (*whyVerb) Help() string    { return example(`why breeder "$JTI"`) }

func (*schemaVerb) Help() string     { return example("schema > ingestd.schema.json") }
func (*completionVerb) Help() string { return example("completion bash >> ~/.bashrc") }
func (*versionVerb) Help() string    { return example("version") }
