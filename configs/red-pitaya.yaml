# A Red Pitaya's streaming server, with two raw 16-bit channels at a decimation of 125.
# Built from Red Pitaya's public sources, and not tried on hardware. The header has changed
# between releases of its system, so compare it with yours. Start the stream with its own client.
data_dir: data/red-pitaya

topics:
  burner.diag.interferometer: {class: measurement, key: chord_id, counts: {type: int16, unit: V}}

feeds:
  interferometer:
    type: frames
    dial: tcp://127.0.0.1:18900       # the board's address: it listens
    topic: burner.diag.interferometer
    sample: int16le
    rate: 1000000
    layout:
      header:
        size: 128
        magic: ff ff ff ff a0 a0 a0 a0 ff ff ff ff a0 a0 a0 a0
        length: {at: 16, type: uint64le, includes_header: true}
        counter: {at: 24, type: uint64le, counts: packets}
        lost: {at: 32, type: uint64le, when: after}
        channel: {at: 53, type: uint8, first: 0}   # each channel has a packet of its own
    channels:
      - {key: IN1, slope: 3.0517578125e-5}
      - {key: IN2, slope: 3.0517578125e-5}
