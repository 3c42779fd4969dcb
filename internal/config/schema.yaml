$schema: http://json-schema.org/draft-07/schema#
title: ingestd
# Only here to be merged in below. A number may be text, such as ${RATE}, and a list of one needs no brackets.
parts:
  - &closed {type: [object, "null"], additionalProperties: false}
  - &text {type: [string, number]}
  - &texts {type: [array, string, number], items: *text}
  - &number {type: [number, string]}
  - &truth {type: [boolean, string]}
  - &duration {type: [string, integer], examples: [100ms, 4h, 30d]}
  - &size {type: [string, integer], examples: [128MiB, 20GiB]}
  - &labels {type: object, additionalProperties: *text}
  - &precision {enum: [ns, n, us, u, ms, s, m, h], description: The unit of line protocol's times}
  - &clientTLS {<<: *closed, properties: {ca: *text, cert: *text, key: *text, server_name: *text}}
  - &serverTLS {<<: *closed, properties: &serverFiles {cert: *text, key: *text, client_ca: *text, clients: *texts}}
  - &field
    <<: *closed
    required: [type]
    properties:
      type: {enum: [int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64, bool, string]}
      unit: *text
      shape: {type: [array, integer], items: {type: integer}, description: "Of an array; the first length may be -1, for any"}
      axes: {type: [array, string], items: {type: string}, description: A name for each length of the shape}
  - &word
    <<: *closed
    required: [at, type]
    properties: &place
      at: {<<: *number, description: In bytes from the start}
      type: {type: string, pattern: "^uint(8|(16|24|32|48|64)[lb]e)$"}
  - &counter {<<: *word, properties: {<<: *place, counts: {enum: [rows, groups, packets]}}}

<<: *closed
required: [topics]
properties:
  data_dir: {<<: *text, default: data, description: "The spool, the bookmarks and the index"}
  services: {type: [array, string], items: {enum: [ingest, tier, serve]}, description: The parts that this daemon runs}
  http:
    <<: *closed
    properties:
      listen: {type: string, default: "127.0.0.1:9470", description: "The API, the page and /metrics"}
      open_access: {<<: *truth, description: Listen beyond loopback without principals}
      hosts: {<<: *texts, description: Further names that a daemon without principals answers to}
      tls: *serverTLS
  kafka:
    <<: *closed
    properties:
      brokers: {<<: *texts, description: "HOST:PORT addresses. Without them, the embedded broker runs"}
      embedded: {<<: *closed, properties: {listen: *text, max_size: *size}}
      compression: {enum: [zstd, lz4, snappy, none], default: zstd}
      replication: {<<: *number, description: Of the topics that the daemon creates}
      tls: *clientTLS
      sasl:
        <<: *closed
        required: [mechanism, user]
        properties:
          mechanism: {type: string, examples: [plain, scram-sha-256, scram-sha-512, oauthbearer, gssapi]}
          user: *text
          password: *text
          token_url: *text
          scope: *text
          keytab: *text
          service: *text
          krb5_config: *text
  spool:
    <<: *closed
    properties:
      max_size: {<<: *size, default: 20GiB}
      grace: {<<: *duration, default: 10m, description: How long confirmed data is kept}
  batch: {<<: *closed, properties: {linger: {<<: *duration, default: 100ms, description: The longest that a sample waits for its block}}}
  dead_letters:
    <<: *closed
    properties:
      retention: {<<: *duration, default: 30d, description: How long Kafka keeps them. The cold store keeps them for good}
  cold:
    <<: *closed
    properties:
      url: {type: string, description: "A folder, or s3://bucket/prefix"}
      s3: {<<: *closed, properties: {endpoint: *text, region: *text, access_key: *text, secret_key: *text, ca: *text}}
      file_size: {<<: *size, default: 128MiB}
      shot_settling: {<<: *duration, default: 1s, description: How long after a shot's end its last samples are awaited}
  limits: {<<: *closed, properties: {memory: *size, line_size: *size, body_size: *size, series: *number, connections: *number, idle_time: *duration, stall_time: *duration}}
  events:
    <<: *closed
    properties: {prefix: *text, deprecated_prefixes: *texts, past_tense: *texts, domains: {type: [array, object, string]}, repeat_window: *duration}
  registry: {<<: *closed, required: [url], properties: {url: *text, user: *text, password: *text}}
  chain: {<<: *closed, properties: {signing_key: *text, trusted_keys: *texts}}
  gate: {<<: *closed, required: [name, token_keys], description: Accepts commands, properties: {name: *text, token_keys: *texts, max_token_life: {<<: *duration, default: 15m}}}
  principals:
    type: [object, "null"]
    additionalProperties: {<<: *closed, required: [role], properties: {role: *texts, token: *text, topics: *texts}}
  subscriptions:
    type: [object, "null"]
    additionalProperties:
      <<: *closed
      required: [pattern, url]
      properties: {pattern: *texts, url: *text, token: *text, attempts: *number, timeout: *duration, backoff: *duration}
  topics:
    type: object
    description: By name, which for samples is <machine>.<domain>.<signal>
    additionalProperties:
      <<: *closed
      required: [class]
      properties:
        class: {enum: [measurement, state, proposal, command, audit, event], description: Decides retention and access}
        key: {<<: *text, description: The column that keys the records}
        labels: {<<: *texts, description: Further columns that tell series apart}
        fields: {type: object, additionalProperties: *field}
        counts: {<<: *field, description: "Instead of fields: value = counts * slope + intercept"}
        aliases: {<<: *texts, description: Other names that senders may use}
        ignore: {<<: *texts, description: Tags and fields to leave out}
        partitions: {<<: *number, default: 4}
        retention: {<<: *duration, description: In Kafka}
        tier_after: {<<: *duration, description: The deadline for Parquet}
        tier_at_shot_end: {<<: *truth, default: true, description: Whether the end of a shot sends the samples to Parquet}
        linger: *duration
        naming: {enum: [subject, reverse-domain, versioned, none]}
        schema: {<<: *text, description: A file with a JSON Schema that each body must fit}
  feeds:
    type: [object, "null"]
    additionalProperties:
      <<: *closed
      required: [type]
      properties:
        type: {enum: [frames, line_protocol, epics, mqtt, opcua, modbus]}
        expect: {enum: [during_shot, continuous], description: When silence is a fault}
        max_silence: {<<: *duration, default: 10s}
        listen: {type: string, description: "tcp://HOST:PORT or udp://HOST:PORT"}
        dial: {type: string, description: "tcp://HOST:PORT"}
        allow: {<<: *texts, description: The addresses and networks that may send}
        tls: {<<: *closed, properties: {<<: *serverFiles, ca: *text, server_name: *text}}
        precision: *precision
        topic: *text
        sample: {type: string, pattern: "^(u?int8|(u?int(16|32)|float(32|64))[lb]e)$", examples: [int16le]}
        rate: {<<: *number, description: Rows a second}
        burst_gap: {<<: *duration, default: 1s, description: Data after this much silence is a new burst}
        max_skew: {<<: *duration, default: 1s, description: A stream that drifts this far is anchored again}
        anchor: {enum: [arrival, trigger]}
        pretrigger: {<<: *number, description: The rows before the trigger}
        channels:
          type: array
          items: {<<: *closed, properties: {key: *text, topic: *text, labels: *labels, slope: *number, intercept: *number, unit: *text, offset_binary: *truth}}
        layout:
          <<: *closed
          properties:
            order: {enum: [interleaved, planar]}
            rows: *number
            group_rows: *number
            bits: *number
            shift: *number
            scratchpad: {<<: *closed, required: [size], properties: {size: *number, counter: *counter}}
            channel_ids: {<<: *closed, required: [mask], properties: {mask: *number, first: *number}}
            event_rows: {<<: *closed, required: [pattern], properties: {pattern: *number, mask: *number, words: *number}}
            header:
              <<: *closed
              required: [size]
              properties:
                size: *number
                magic: {<<: *text, description: Bytes in hexadecimal as they are sent}
                counter: *counter
                length: {<<: *word, properties: {<<: *place, unit: *number, includes_header: *truth}}
                time: {<<: *word, properties: {<<: *place, unit: *duration, epoch: *text, nanoseconds: *word}}
                lost: {<<: *word, properties: {<<: *place, when: {enum: [before, after]}}}
                channel: {<<: *word, properties: {<<: *place, first: *number}}
        addresses: {<<: *texts, description: Where to search for PVs}
        protocol: {enum: [ca, pva], default: ca, description: Channel Access or PVAccess}
        deadband: {enum: [archive, monitor], default: archive, description: Which of a record's deadbands decides the updates}
        pvs:
          type: [array, string]
          items: {<<: *closed, type: [object, string], required: [pv], properties: {pv: *text, topic: *text, key: *text, labels: *labels, field: *text}}
        url: {type: string, description: "opc.tcp://HOST:PORT"}
        every: {<<: *duration, description: How often values are sampled or polled}
        security: {enum: [none, sign, encrypt]}
        cert: *text
        key: *text
        server_cert: *text
        user_cert: *text
        user_key: *text
        nodes:
          type: [array, string]
          items: {<<: *closed, type: [object, string], required: [node], properties: {node: *text, topic: *text, key: *text, labels: *labels, field: *text}}
        timeout: {<<: *duration, default: 1s}
        device: {<<: *number, default: 1, description: The unit id of Modbus}
        registers:
          type: array
          items:
            <<: *closed
            required: [table, address]
            properties:
              topic: *text
              key: *text
              labels: *labels
              field: *text
              device: *number
              table: {enum: [coil, discrete, holding, input]}
              address: {<<: *number, description: Counted from 0}
              type: {type: string, examples: [int16, float32be]}
              swap_words: *truth
              bit: *number
              slope: *number
              intercept: *number
              unit: *text
        shots:
          <<: *closed
          description: Where a timing system tells of shots
          required: [machine, number]
          properties:
            machine: *text
            number: {<<: *closed, type: [object, string], required: [from], properties: {from: *text, member: *text}}
            start: &moment {<<: *closed, type: [object, string], required: [from], properties: {from: *text, member: *text, is: {type: [array, string, number]}}}
            trigger: *moment
            end: *moment
        broker: {type: string, description: "mqtt://HOST:PORT or mqtts://HOST:PORT"}
        version: {enum: [5, "5", "3.1.1"], description: "Of MQTT. Without it, the newest that the broker speaks"}
        client_id: *text
        user: *text
        password: *text
        keep_alive: *duration
        session_expiry: *duration
        subscriptions:
          type: array
          items:
            <<: *closed
            required: [filter, payload]
            properties:
              filter: {type: string, examples: ["lab/{coil_id}/current"]}
              payload: {enum: [number, json, line_protocol]}
              topic: *text
              key: *text
              labels: *labels
              field: *text
              precision: *precision
