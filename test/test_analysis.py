"""Statistics and resampling, checked against NumPy."""

import io
import warnings

import h5py
import ingestd
import numpy as np
import pyarrow.csv
import pytest

from harness.daemon import COILS, frames
from harness.recordings import RECORDINGS, Recording

NOON = 1_740_830_400 * 10**9
REDUCTIONS = {"mean": np.nanmean, "min": np.nanmin, "max": np.nanmax, "last": lambda values, axis: values[-1]}


def in_both_tiers(daemon):
    yield "kafka"
    daemon.flush()
    yield "parquet"


def reduced(offsets, values, step, method):
    """Each step that has samples, with its start."""
    steps, firsts = np.unique(offsets // step, return_index=True)
    with warnings.catch_warnings(action="ignore"):  # of steps that have only NaN
        return steps * step, np.array([REDUCTIONS[method](part, axis=0) for part in np.split(values, firsts[1:])])


def offsets_of(result, zero):
    return result.to_arrow()["time"].cast("int64").to_numpy() - zero


def check_stats(row, values):
    known = values[~np.isnan(values)]
    assert (row["count"], row["missing"]) == (known.size, values.size - known.size)
    assert (row["min"], row["max"]) == (known.min(), known.max())
    rms = np.sqrt(np.mean(known**2))
    assert row["rms"] == pytest.approx(rms, rel=1e-12)
    assert row["mean"] == pytest.approx(known.mean(), rel=0, abs=1e-12 * rms)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_corrected_recording_with_a_hole(shared, name, start):
    recording = Recording(shared, name)
    topic = {"class": "measurement", "key": "coil_id", "counts": {"type": recording.type}, "tier_at_shot_end": False}
    feed = frames(*recording.channels, sample=f"{recording.type}le", rate=recording.rate, anchor="trigger")
    daemon = start({"counts": topic}, {"digitizer": feed | {"pretrigger": 1000}})
    daq = ingestd.connect(daemon.url)
    trigger = np.datetime64(daq.announce(daemon.machine, 7, trigger="now")["trigger"][:-1], "ns").astype(np.int64)
    daemon.send(recording.bytes, "digitizer")
    daemon.accepted(recording.rows.size)
    channel = recording.channels[1]
    chosen = {"shot": 7, "key": channel["key"]}
    offsets = offsets_of(daq.read("counts", **chosen), trigger)
    values = recording.rows[:, 1].astype(np.float64) * channel["slope"] + channel["intercept"]

    third, period = len(offsets) // 3, 1e9 / recording.rate
    daq.correct("counts", **chosen, start=trigger + offsets[third], gain=-1.25, offset=0.5, why="a test")
    values[third:] = values[third:] * -1.25 + 0.5
    hole = np.arange(2 * third, 2 * third + 700)
    daq.correct(
        "counts",
        **chosen,
        start=trigger + offsets[hole[0]],
        end=trigger + offsets[hole[-1]] + 1,
        bad=True,
        why="a test",
    )
    before, after = offsets[hole[0] - 1], offsets[hole[-1] + 1]
    offsets, values = np.delete(offsets, hole), np.delete(values, hole)

    seen = []
    for _ in in_both_tiers(daemon):
        assert np.array_equal(daq.read("counts", **chosen).to_numpy()[0], values)
        assert np.array_equal(
            daq.read("counts", **chosen, raw=True).to_numpy()[0], np.delete(recording.rows[:, 1], hole)
        )
        plotted = daq.read("counts", **chosen, points=50).to_numpy()[0]
        assert (plotted.min(), plotted.max()) == (values.min(), values.max())
        rows = pyarrow.csv.read_csv(io.BytesIO(daemon.run("stats", "counts", "--shot", 7, "--format", "csv").stdout))
        assert rows.num_rows == len(recording.channels)
        row = next(row for row in rows.to_pylist() if row["coil_id"] == channel["key"])
        check_stats(row, values)
        seen.append(row)
        extremes = daq.stats("counts", **chosen, t0=0, stat=["max", "min", "count"]).to_pylist()[0]
        late = values[offsets >= 0]
        assert (extremes["max"], extremes["min"], extremes["count"]) == (late.max(), late.min(), late.size)

        step = round(37.3 * period)
        for method in REDUCTIONS:
            result = daq.read("counts", **chosen, resample=f"{step}ns", method=method)
            starts, expected = reduced(offsets, values, step, method)
            assert np.array_equal(offsets_of(result, trigger), starts)
            np.testing.assert_allclose(result.to_numpy()[0], expected, rtol=0, atol=1e-13 * np.abs(values).max())
        for each in (step, round(0.6 * period)):
            result = daq.read("counts", **chosen, resample=each / 1e9, method="linear")
            starts = np.arange(-(-offsets[0] // each) * each, offsets[-1] + 1, each)
            starts = starts[(starts <= before) | (starts >= after)]
            assert np.array_equal(offsets_of(result, trigger), starts)
            expected = np.interp(starts, offsets, values)
            np.testing.assert_allclose(result.to_numpy()[0], expected, rtol=0, atol=1e-13 * np.abs(values).max())
    assert seen[0] == seen[1], "tiering changed a digit"


def test_nan_holes_and_arrays(start):
    fields = {
        "te": {"type": "float32", "shape": [3], "unit": "eV"},
        "ne": {"type": "float64"},
        "mode": {"type": "string"},
    }
    daemon = start({"thomson": {"class": "measurement", "key": "laser", "fields": fields}})
    daq, random = ingestd.connect(daemon.url), np.random.default_rng(1)
    offsets = np.delete(np.arange(-500, 3000) * 1000, np.r_[700:900, 1500])
    te, ne = random.normal(size=(len(offsets), 3)).astype(np.float32), random.normal(size=len(offsets))
    te[random.random(te.shape) < 0.2], ne[100:200] = np.nan, np.nan
    for part in np.array_split(np.arange(len(offsets)), 7):
        data = {"te": te[part], "ne": ne[part], "mode": [f"m{row}" for row in part]}
        daq.write("thomson", data, key="L1", time=NOON + offsets[part])
    te = te.astype(np.float64)
    for _ in in_both_tiers(daemon):
        rows = daq.stats("thomson").to_pylist()
        assert [(row["shot_id"], row["field"], row["unit"]) for row in rows] == [(None, "te", "eV"), (None, "ne", None)]
        check_stats(rows[0], te.ravel())
        check_stats(rows[1], ne)
        for method in REDUCTIONS:
            result = daq.read("thomson", resample="25us", method=method)
            for field, values in (("te", te), ("ne", ne)):
                starts, expected = reduced(offsets, values, 25_000, method)
                assert np.array_equal(offsets_of(result, NOON), starts)
                np.testing.assert_allclose(result.to_numpy(field)[0], expected, rtol=1e-12, atol=1e-15)
            lasts = reduced(offsets, np.arange(len(offsets)), 25_000, "last")[1]
            assert result.to_arrow()["mode"].to_pylist() == [f"m{row}" for row in lasts]
        result = daq.read("thomson", resample="400ns", method="linear")
        starts = np.arange(offsets[0], offsets[-1] + 1, 400)
        following = np.searchsorted(offsets, starts)
        starts = starts[(offsets[following] == starts) | (offsets[following] - offsets[following - 1] == 1000)]
        assert np.array_equal(offsets_of(result, NOON), starts)
        np.testing.assert_allclose(result.to_numpy("ne")[0], np.interp(starts, offsets, ne), atol=1e-14)
        np.testing.assert_allclose(result.to_numpy("te")[0, :, 2], np.interp(starts, offsets, te[:, 2]), atol=1e-14)


def test_what_python_hands_over_keeps_its_meaning(start, tmp_path):
    daemon = start({"coils": COILS})
    daq, machine = ingestd.connect(daemon.url), daemon.machine
    for shot in 1, 2:
        daq.announce(machine, shot, trigger=NOON + shot * 10**12)
    with h5py.File(tmp_path / "old.h5", "w") as old:
        old.create_dataset("current", data=[1.0, 2.0]).attrs["units"] = np.bytes_(b"kA")
        old.create_dataset("t", data=[0, 100]).attrs["units"] = "milliseconds"
        daq.write("coils", old["current"], key="a", shot=1, t=old["t"])
    first = daq.read("coils", shot=1)
    assert daemon.read("coils", "--shot", "1").select(["t", "unit"]).to_pydict() == {"t": [0, 0.1], "unit": ["kA"] * 2}
    daq.announce(machine, 1, trigger=NOON + 10**12 - 10**8, amend=True)
    assert daq.read("coils", shot=1, as_of=first.as_of).attributes()["trigger"] == "2025-03-01T12:16:40.000000000Z"

    with pytest.raises(ValueError, match="less than a nanosecond"):
        daq.write("coils", [1.0, 2.0], key="a", shot=1, t=[0, 2e-10])
    with pytest.raises(ValueError, match="in 1970"):
        daq.write("coils", [1.0, 2.0], key="a", start=NOON // 10**9, rate=1)
    with pytest.raises(ingestd.Error, match="in 1970"):
        daq.write("coils", [1.0], key="a", time=[NOON // 10**6])

    daq.set_attributes(machine, 1, ip=1.5e6)
    daq.set_attributes(machine, 2, ip="unknown")
    daq.set_catalogue(machine, daq.catalogue(machine).to_pandas())
    assert [shot["shot_id"] for shot in daq.shots(machine, where="ip>1e6")] == ["1"]
