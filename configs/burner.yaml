# A mirror burner's diagnostics, on the embedded broker. Its ports differ from the
# breeder's, so both can run on one host:
#   ingestd run -c configs/burner.yaml
#   ingestd status --url http://127.0.0.1:9471
data_dir: data/burner
http: {listen: 127.0.0.1:9471}
kafka:
  embedded: {listen: 127.0.0.1:9093}

topics:
  burner.dec.output:                  # the direct energy converters
    class: measurement
    key: unit_id
    fields:
      voltage: {type: float64, unit: V}
      current: {type: float64, unit: A}
    linger: 1s                        # slow signals make better records with a longer wait
    tier_after: 1h                    # it runs steadily, so no end of a shot sends it to Parquet sooner
  burner.plug.field:
    class: state
    key: cell_id
    fields:
      value: {type: float64, unit: T}
    tier_after: 4h
  burner.proposals: {class: proposal, key: campaign_id}
  burner.commands: {class: command, key: actuator_id}
  burner.audit: {class: audit, key: event_id}

feeds:
  lines:
    type: line_protocol
    listen: tcp://127.0.0.1:8095
