{
 "http": {
  "listen": "127.0.0.1:13621"
 },
 "topics": {
  "m.diag.counts": {
   "aliases": [
    "counts"
   ],
   "class": "measurement",
   "key": "coil_id",
   "counts": {
    "type": "int16",
    "unit": "V"
   },
   "retention": "5000d",
   "partitions": 1
  },
  "m.diag.pages": {
   "aliases": [
    "pages"
   ],
   "class": "measurement",
   "key": "coil_id",
   "counts": {
    "type": "int16",
    "unit": "V"
   },
   "retention": "5000d",
   "partitions": 1
  },
  "m.diag.mixed": {
   "aliases": [
    "mixed"
   ],
   "class": "measurement",
   "key": "probe",
   "labels": [
    "side"
   ],
   "fields": {
    "f": {
     "type": "float64"
    },
    "n": {
     "type": "uint64"
    },
    "s": {
     "type": "string"
    },
    "b": {
     "type": "bool"
    },
    "a": {
     "type": "float32",
     "shape": [
      -1,
      2
     ]
    }
   },
   "retention": "5000d",
   "partitions": 1
  },
  "m.diag.plug": {
   "aliases": [
    "plug"
   ],
   "class": "state",
   "key": "cell_id",
   "fields": {
    "field": {
     "type": "float64"
    },
    "ion_temp": {
     "type": "float64"
    }
   },
   "tier_after": "4h",
   "partitions": 1
  },
  "m.diag.fit": {
   "aliases": [
    "fit"
   ],
   "class": "measurement",
   "key": "coil_id",
   "fields": {
    "value": {
     "type": "float64",
     "unit": "A"
    }
   },
   "retention": "5000d",
   "partitions": 1
  },
  "m.diag.camera": {
   "aliases": [
    "camera"
   ],
   "class": "measurement",
   "key": "coil_id",
   "fields": {
    "image": {
     "type": "uint8",
     "shape": [
      960,
      1000
     ]
    }
   },
   "retention": "5000d",
   "partitions": 1
  },
  "m.proposals": {
   "class": "proposal",
   "key": "shot_id",
   "retention": "5000d",
   "partitions": 1
  },
  "m.commands": {
   "class": "command",
   "key": "actuator_id"
  },
  "m.audit": {
   "class": "audit",
   "key": "event_id"
  },
  "events.cryostat.cooled": {
   "class": "event",
   "retention": "5000d",
   "partitions": 1
  }
 },
 "feeds": {
  "lines": {
   "listen": "tcp://127.0.0.1:13622",
   "type": "line_protocol"
  },
  "adc": {
   "listen": "tcp://127.0.0.1:13623",
   "type": "frames",
   "topic": "counts",
   "sample": "int16le",
   "rate": 3,
   "channels": [
    {
     "key": "M01",
     "slope": 0.5
    },
    {
     "key": "M02"
    }
   ],
   "anchor": "trigger",
   "pretrigger": 1
  },
  "fast": {
   "listen": "tcp://127.0.0.1:13624",
   "type": "frames",
   "topic": "pages",
   "sample": "int16le",
   "rate": 1000000.0,
   "channels": [
    {
     "key": "F"
    }
   ],
   "anchor": "trigger"
  }
 },
 "gate": {
  "name": "main",
  "token_keys": [
   "gating.pub"
  ]
 },
 "cold": {
  "shot_settling": "1000d"
 },
 "kafka": {
  "brokers": [
   "127.0.0.1:13620"
  ]
 }
}
