# A tokamak breeder's diagnostics, on the embedded broker. Try it with:
#   ingestd run -c configs/breeder.yaml
# docs/configuration.md lists every setting. Relative paths start at this file's folder.
data_dir: data/breeder

# For a facility, name its Apache Kafka instead:
# kafka:
#   brokers: [kafka1:9092, kafka2:9092, kafka3:9092]
#   tls: {ca: ca.pem}
#   sasl: {mechanism: scram-sha-512, user: breeder-daq, password: "${KAFKA_PASSWORD}"}

topics:
  breeder.magnetics.mirnov:
    class: measurement
    key: coil_id
    counts: {type: int16, unit: V}    # kept as the digitizer made them; each channel has its scale
  breeder.magnetics.coil_current:
    class: measurement
    key: coil_id
    aliases: [coil_current]           # what the power supplies call it in line protocol
    ignore: [host]                    # a tag that Telegraf adds
    fields:
      value: {type: float64, unit: A}
  breeder.diag.neutron_flux:
    class: measurement
    key: shot_id                      # a sample that names no shot takes the open one
    labels: [detector]
    fields:
      value: {type: float64, unit: 1/s}
  breeder.plasma.flux_map:
    class: measurement
    key: shot_id
    labels: [run]                     # tells the real-time reconstruction from later ones
    fields:
      psi: {type: float32, shape: [65, 65], unit: Wb/rad}
  breeder.plasma.equilibrium:
    class: state                      # Kafka keeps each shot's latest values
    key: shot_id
    fields:
      ip: {type: float64, unit: A}
      q95: {type: float64}
      q_profile: {type: float64, shape: [-1]}
    tier_after: 4h                    # and Parquet keeps their history
  breeder.proposals: {class: proposal, key: shot_id}
  breeder.commands: {class: command, key: actuator_id}
  breeder.audit: {class: audit, key: event_id}

feeds:
  mirnov:
    type: frames
    listen: tcp://127.0.0.1:4210      # or dial, for a digitizer that listens
    topic: breeder.magnetics.mirnov
    sample: int16le
    rate: 1000000
    channels:                         # in the order of the row; 40 V over 15 bits
      - {key: M01, slope: 0.001220703125}
      - {key: M02, slope: 0.001220703125}
      - {key: M03, slope: 0.001220703125}
      - {key: M04, slope: 0.001220703125}
  lines:
    type: line_protocol
    listen: tcp://127.0.0.1:8094
