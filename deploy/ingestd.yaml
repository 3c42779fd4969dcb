# The daemon of compose.yaml. Inside its container it listens everywhere, and Compose publishes that on loopback.
data_dir: /data
http: {listen: "0.0.0.0:9470", open_access: true}
kafka: {brokers: ["kafka:9094"]}

topics:
  breeder.magnetics.mirnov: {class: measurement, key: coil_id, counts: {type: int16, unit: V}}
  breeder.magnetics.coil_current: {class: measurement, key: coil_id, aliases: [coil_current], fields: {value: {type: float64, unit: A}}}

feeds:
  mirnov:
    type: frames
    listen: tcp://0.0.0.0:4210
    topic: breeder.magnetics.mirnov
    sample: int16le
    rate: 1000000
    channels: [{key: M01, slope: 0.00122}, {key: M02, slope: 0.00122}]
  lines: {type: line_protocol, listen: "tcp://0.0.0.0:8094"}
