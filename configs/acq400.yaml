# A D-TACQ ACQ400 with one 24-bit module of eight channels in site 1, and a scratchpad of
# eight words. Built from D-TACQ's public descriptions, and not tried on hardware.
#
# A 16-bit module has `sample: int16le`, and neither bits, shift nor channel_ids.
data_dir: data/acq400

topics:
  breeder.magnetics.saddle: {class: measurement, key: coil_id, counts: {type: int32, unit: V}}

feeds:
  saddle:
    type: frames
    dial: tcp://127.0.0.1:4210        # the digitizer's address: it listens
    topic: breeder.magnetics.saddle
    sample: int32le
    rate: 100000
    expect: during_shot
    layout:
      bits: 24
      shift: 8                        # the low byte has the site and the channel
      channel_ids: {mask: 0x1f, first: 0}
      scratchpad:
        size: 32
        counter: {at: 0, type: uint32le}
      event_rows: {pattern: 0xaa55f150, mask: 0xfffffff0, words: 4}
    channels:                         # slope and intercept are each channel's ESLO and EOFF
      - {key: S1, slope: 1.1920929e-6}
      - {key: S2, slope: 1.1920929e-6}
      - {key: S3, slope: 1.1920929e-6}
      - {key: S4, slope: 1.1920929e-6}
      - {key: S5, slope: 1.1920929e-6}
      - {key: S6, slope: 1.1920929e-6}
      - {key: S7, slope: 1.1920929e-6}
      - {key: S8, slope: 1.1920929e-6}
