# A fast camera on a socket, and an EPICS 7 IOC with another camera, a gauge and the timing system.
# `ingestd browse pva://HOST PV...` shows the fields for your own PVs.
data_dir: data/diagnostics

topics:
  breeder.diag.camera:
    class: measurement
    key: camera_id
    fields:
      image: {type: uint16, shape: [1024, 1024], axes: [row, column]}
  breeder.vacuum.gauges:
    class: measurement
    key: pv
    labels: [severity]
    fields:
      value: {type: float64}

feeds:
  fast_camera:
    type: frames
    listen: tcp://127.0.0.1:4300
    topic: breeder.diag.camera
    sample: uint16le
    rate: 100                         # frames a second
    anchor: trigger
    channels: [{key: divertor}]
  ioc:
    type: epics
    protocol: pva
    addresses: [127.0.0.1]
    topic: breeder.vacuum.gauges
    pvs:
      - VAC:G1
      - {pv: "CAM2:Pva1:Image", topic: breeder.diag.camera, key: midplane}
    shots:
      machine: breeder
      number: "TIM:ShotNumber"
      start: {from: "TIM:State", is: ARMED}
      trigger: "TIM:TriggerCount"
      end: {from: "TIM:State", is: [IDLE, ABORT]}
