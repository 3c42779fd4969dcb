# A config to start from. `ingestd check -c FILE` checks it, and `ingestd run -c FILE` runs it.
# For help in an editor, save `ingestd schema` beside it and keep the next line:
# yaml-language-server: $schema=ingestd.schema.json

data_dir: data                  # the spool, and by default the Parquet files
http:
  listen: 127.0.0.1:9470        # the API, the live page and /metrics

# Without brokers, ingestd runs a small one of its own, which suits a first try.
# kafka:
#   brokers: [kafka1:9092, kafka2:9092, kafka3:9092]

# cold:
#   url: s3://archive/daq       # or a folder

topics:                         # each is <machine>.<domain>.<signal>
  breeder.magnetics.mirnov:
    class: measurement          # kept in Kafka for three days, and in Parquet for good
    key: coil_id                # what tells its series apart
    counts: {type: int16, unit: V}   # value = counts * slope + intercept
  breeder.magnetics.coil_current:
    class: measurement
    key: coil_id
    aliases: [coil_current]     # a shorter name for senders
    fields:
      value: {type: float64, unit: A}
  breeder.vacuum.pressure:
    class: state                # only each key's latest value matters
    key: gauge_id
    fields:
      value: {type: float64, unit: Pa}

feeds:                          # HTTP and `ingestd send` need none
  mirnov:
    type: frames                # a digitizer's rows of binary samples
    listen: tcp://127.0.0.1:4210
    topic: breeder.magnetics.mirnov
    sample: int16le
    rate: 1000000               # rows a second
    expect: during_shot         # silence in a shot is then a fault
    channels:
      - {key: M01, slope: 0.00122}
      - {key: M02, slope: 0.00122}
  lines:
    type: line_protocol         # as Telegraf sends it; there are also epics and mqtt
    listen: tcp://127.0.0.1:8094
