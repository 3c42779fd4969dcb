# A Sinara Stabilizer that streams its two ADCs and two DACs over UDP, in batches of eight rows.
# Built from QUARTIQ's public sources, and not tried on hardware.
data_dir: data/stabilizer

topics:
  burner.plug.feedback: {class: measurement, key: signal, counts: {type: int16, unit: V}}

feeds:
  feedback:
    type: frames
    listen: udp://127.0.0.1:9293      # this host's address, which is the board's stream target
    topic: burner.plug.feedback
    sample: int16le
    rate: 781250
    expect: continuous
    layout:
      order: planar
      group_rows: 8
      header:
        size: 8
        magic: 7b 05 01               # the last byte is the format of ADC and DAC data
        length: {at: 3, type: uint8, unit: 64}
        counter: {at: 4, type: uint32le, counts: groups}
    channels:
      - {key: ADC0, slope: 0.0003125}
      - {key: ADC1, slope: 0.0003125}
      - {key: DAC0, slope: 0.0003125, offset_binary: true}
      - {key: DAC1, slope: 0.0003125, offset_binary: true}
