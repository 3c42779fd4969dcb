# The plant around a machine: a cryoplant's PLC on OPC UA, and a power meter on Modbus.
# `ingestd browse opc.tcp://HOST:PORT` lists the nodes of your own PLC.
data_dir: data/plant

topics:
  burner.cryo.temperature:
    class: measurement
    key: sensor_id
    labels: [quality]                 # so that uncertain values are kept, and marked
    fields:
      value: {type: float64, unit: K}
  burner.dec.meter:
    class: measurement
    key: meter_id
    fields:
      power: {type: float32, unit: W}
      voltage: {type: float64, unit: V}
      tripped: {type: bool}

feeds:
  cryoplant:
    type: opcua
    url: opc.tcp://127.0.0.1:4840
    topic: burner.cryo.temperature
    nodes:
      - {node: "ns=2;s=T1", key: shield}
      - {node: "ns=2;s=T2", key: coil}
  meter:
    type: modbus
    dial: tcp://127.0.0.1:5020
    topic: burner.dec.meter
    every: 100ms
    registers:                        # these are neighbours, and so take one request
      - {key: M1, field: power, table: holding, address: 0, type: float32be, swap_words: true}
      - {key: M1, field: voltage, table: holding, address: 2, type: uint16, slope: 0.1}
      - {key: M1, field: tripped, table: holding, address: 3, bit: 0}
