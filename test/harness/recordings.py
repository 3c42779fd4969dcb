"""The real shots of the public data."""

import json
import random
import time
from fractions import Fraction

import numpy as np
import pyarrow as pa

RECORDINGS = ["golem_22471_uloop_irog", "mast_s0_magnetics", "globusm2_38654_magnetics_phys"]


class Recording:
    def __init__(self, shared, name):
        about = json.loads((shared / "recordings" / f"{name}.json").read_text())
        self.bytes = (shared / "recordings" / about["file"]).read_bytes()
        self.type, self.rate = about["dtype"], about["rate_hz"]
        self.rows = np.frombuffer(self.bytes, self.type).reshape(-1, about["n_channels"])
        self.channels = [
            {"key": c["name"], "unit": c["unit"], "slope": c.get("gain", 1), "intercept": c.get("offset", 0)}
            for c in about["channels"]
        ]
        period = Fraction(10**9) / Fraction(self.rate)
        self.offsets = np.array([round(row * period) for row in range(len(self.rows))])

    def stream(self, daemon):
        sizes, at = random.Random(1), 0
        with daemon.connect("digitizer") as connection:
            while at < len(self.bytes):
                size = sizes.randrange(1, len(self.bytes) // 40) | 1
                connection.sendall(self.bytes[at : at + size])
                at += size
                time.sleep(0.0005)

    def check(self, table, start, column="counts"):
        """The table has each channel's samples together, in time order."""
        assert table.num_rows == self.rows.size
        keys = table["coil_id"].to_pylist()[:: len(self.rows)]
        for index, channel in enumerate(self.channels):
            series = table.slice(keys.index(channel["key"]) * len(self.rows), len(self.rows))
            expected = self.rows[:, index]
            if column == "value":
                expected = expected.astype(np.float64) * channel["slope"] + channel["intercept"]
            assert series["coil_id"].unique().to_pylist() == [channel["key"]]
            assert series["unit"].unique().to_pylist() == [channel["unit"]]
            assert np.array_equal(series["time"], start + self.offsets)
            assert series[column].type == pa.from_numpy_dtype(expected.dtype)
            assert np.array_equal(series[column], expected)
            if column == "counts":
                assert series[column].to_numpy().tobytes() == expected.tobytes()
