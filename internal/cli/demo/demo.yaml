# Written by `ingestd demo`. The sizes are small, so that the demo's disk use stays bounded.
data_dir: data
http: {listen: "HTTP_ADDRESS"}
kafka:
  embedded: {listen: "KAFKA_ADDRESS", max_size: 32MiB}
spool: {max_size: 64MiB, grace: 30s}

topics:
  breeder.magnetics.coil_current:
    class: measurement
    key: coil_id
    aliases: [coil_current]
    ignore: [host]
    fields:
      value: {type: float64, unit: A}
    partitions: 2
  breeder.magnetics.mirnov:
    class: measurement
    key: coil_id
    counts: {type: int16, unit: V}
    partitions: 2
  breeder.diag.neutron_flux:
    class: measurement
    key: shot_id
    labels: [detector]
    fields:
      value: {type: float64, unit: 1/s}
    partitions: 1
  breeder.diag.camera:
    class: measurement
    key: camera_id
    fields:
      image: {type: uint16, shape: [96, 64], axes: [row, column]}
    partitions: 1
  breeder.plasma.flux_map:
    class: measurement
    key: shot_id
    labels: [run]
    fields:
      psi: {type: float32, shape: [65, 65], unit: Wb/rad}
    partitions: 1
  breeder.plasma.equilibrium:
    class: state
    key: shot_id
    fields:
      ip: {type: float64, unit: A}
      q95: {type: float64}
      q_profile: {type: float64, shape: [-1]}
    tier_after: 4h
    partitions: 1
  burner.plug.field:
    class: state
    key: cell_id
    fields:
      value: {type: float64, unit: T}
    tier_after: 4h
    partitions: 1
  burner.dec.output:
    class: measurement
    key: unit_id
    fields:
      voltage: {type: float64, unit: V}
      current: {type: float64, unit: A}
    partitions: 1
  breeder.proposals: {class: proposal, key: shot_id, partitions: 1}
  breeder.commands: {class: command, key: actuator_id}
  breeder.audit: {class: audit, key: event_id}

gate: {name: main, token_keys: [gating.pub]}

feeds:
  mirnov:
    type: frames
    listen: tcp://127.0.0.1:0
    topic: breeder.magnetics.mirnov
    sample: int16le
    rate: 1000000
    channels:
      - {key: M01, slope: 0.001220703125}
      - {key: M02, slope: 0.001220703125}
      - {key: M03, slope: 0.001220703125}
      - {key: M04, slope: 0.001220703125}
  camera:
    type: frames
    listen: tcp://127.0.0.1:0
    topic: breeder.diag.camera
    sample: uint16le
    rate: 50
    channels: [{key: visible}]
  lines:
    type: line_protocol
    listen: tcp://127.0.0.1:0
