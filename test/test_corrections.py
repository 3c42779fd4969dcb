"""Corrections, versions, the catalogue and exports, from Python and with real servers."""

import datetime
import hashlib
import json
import signal
import subprocess

import duckdb
import h5py
import ingestd
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

from harness.daemon import COILS, FLOAT, FLUX, run
from harness.process import BINARY, eventually

NOON, SECOND = 1_740_830_400 * 10**9, 10**9
PSI = {"type": "float32", "shape": [2, 3], "axes": ["r", "z"], "unit": "Wb"}
EQUILIBRIUM = {"class": "state", "key": "shot_id", "tier_after": "4h", "fields": {"q95": FLOAT, "psi": PSI}}
TOPICS = {"coils": COILS, "flux": FLUX, "equilibrium": EQUILIBRIUM}


def with_shots(daemon, *shots):
    daq = ingestd.connect(daemon.url)
    for shot in shots:
        begins = NOON + 100 * SECOND * shot
        daq.announce(daemon.machine, shot, start=begins, trigger=begins + SECOND, end=begins + 10 * SECOND)
    return daq


def test_hosts_and_the_archive_agree_on_each_change(apache, start, store, tmp_path):
    hosts = {
        service: start(TOPICS, broker=apache, services=[service], **store()) for service in ("ingest", "tier", "serve")
    }
    ingest, serve, machine = hosts["ingest"], hosts["serve"], hosts["serve"].machine
    eventually(lambda: len(ingest.status()["hosts"]) >= 1)
    sender, daq = with_shots(ingest, 1, 2), ingestd.connect(serve.url)
    for shot in (1, 2):
        sender.write("coils", np.array([[1.0, 10.0], [2.0, 20.0]]) * shot, key=["A", "B"], shot=shot, t=[0, 0.5])
        ingest.flush()
    recorded = {file: file.read_bytes() for file in serve.files("coils")}

    def expect(values, *flags):
        cold = serve.config["cold"]
        env = (serve.seaweed.env if serve.seaweed else {}) | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        served = serve.run("read", serve.topic("coils"), *flags)
        alone = run("read", serve.topic("coils"), *flags, "--archive", cold["url"], env=env)
        assert (alone.returncode, alone.stdout, alone.stderr) == (0, served.stdout, served.stderr)
        assert pl.read_csv(served.stdout)["value"].to_list() == values
        return served.stderr.decode()

    first = daq.read("coils", shot=1)
    gain = daq.correct("coils", key="A", gain=3, why="a wrong divider")["id"]
    swap = serve.cli("correct", "coils", "--shot", 2, "--swap", "A,B", "--why", "crossed").decode().strip()
    assert f"corrected by {gain},{swap}" in expect([20, 40, 6, 12], "--shot", 2)
    assert daq.read("coils", shot=1, key="B").corrections == []
    with pytest.warns(UserWarning, match=f"the old version was corrected by {gain}, and the new one is not"):
        version = sender.write("coils", [7.0], key="A", shot=1, t=[0.25], replace=True)
    assert version in expect([7, 10, 20], "--shot", 1)
    expect([1, 2, 10, 20], "--shot", 1, "--as-of", first.as_of)
    expect([1, 2, 10, 20], "--shot", 1, "--as-recorded")
    assert [(each["samples"], each["current"]) for each in daq.versions("coils")] == [(2, False), (1, True)]
    daq.undo(machine, version, why="it was worse")
    expect([3, 6, 10, 20], "--shot", 1)
    assert [each.get("undone_by") for each in daq.corrections(machine)] == [None, None, "c4", None]
    assert all(file.read_bytes() == content for file, content in recorded.items())

    sender.set_attributes(machine, 2, gas="D2")
    assert [shot["shot_id"] for shot in daq.shots(machine, where="gas=D2")] == ["2"]
    assert daq.retire("coils", before=NOON + 150 * SECOND, confirm=True)["samples"] == 5
    assert "were retired" in expect([20, 40, 6, 12])
    assert sorted(hosts["tier"].tiered("coils")) == [2, 4, 20, 40]
    assert daq.gaps() == []


def test_a_replacement_that_is_killed_leaves_one_version_whole(start, tmp_path):
    daemon = start({"coils": COILS})
    daq, rows = with_shots(daemon, 1), 400_000
    times = NOON + 100 * SECOND + np.arange(rows)
    daq.write("coils", np.zeros(rows), key="A", shot=1, time=times)
    current = 0
    for version, victim in enumerate(["sender", "daemon", None], 1):
        pl.DataFrame({"time": times, "value": np.full(rows, float(version))}).write_parquet(tmp_path / "new.parquet")
        before = daemon.samples_accepted()
        flags = ["--url", daemon.url, "--key", "A", "--shot", "1", "--time-unit", "ns", "--replace"]
        sender = subprocess.Popen([BINARY, "send", "coils", tmp_path / "new.parquet", *flags])
        while victim and daemon.samples_accepted() == before:
            assert sender.poll() is None
        if victim == "sender":
            sender.send_signal(signal.SIGKILL)
        elif victim == "daemon":
            daemon.kill()
            daemon.start()
        succeeded = sender.wait() == 0
        (found,), (count,) = np.unique(daq.read("coils", shot=1).to_numpy(), return_counts=True)
        assert count == rows
        assert found == version if succeeded else found in (current, version)
        current = found
    assert current == 3


def described_shot(daemon):
    daq = with_shots(daemon, 1, 2)
    daq.write("coils", np.arange(8.0), key="PF/1", shot=1, t=np.arange(8) / 8)
    daq.write("coils", np.arange(2.0), key="TF", shot=1, t=[0, 0.5])
    daq.write("coils", np.arange(2.0), key="TF", shot=2, t=[0, 0.5])
    daq.write("flux", [5.0, 6.0], shot=1, t=[0, 0.5])
    psi = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    daq.write("equilibrium", {"q95": [3.0, 4.0], "psi": psi}, shot=1, t=[0.1, 0.2])
    daq.set_attributes(daemon.machine, 1, ip=np.float64(1.2e6), gas="D2", disrupted=True)
    daq.add_note(daemon.machine, 1, "a locked mode")
    daq.correct("coils", key="TF", shot="1..2", gain=10, offset=1, why="a wrong shunt")
    return daq, psi


def test_an_export_opens_with_stock_readers(start, tmp_path):
    daemon = start(TOPICS)
    daq, psi = described_shot(daemon)
    daemon.cli("export", daemon.machine, "--shot", 1, "--out", tmp_path / "out")
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"manifest.json"} | {
        f"{daemon.topic(name)}.parquet" for name in TOPICS
    }
    for file in manifest["files"]:
        content = (tmp_path / "out" / file["name"]).read_bytes()
        assert (file["sha256"], file["bytes"]) == (hashlib.sha256(content).hexdigest(), len(content))
        assert pq.read_table(tmp_path / "out" / file["name"]).num_rows == file["rows"]
    assert manifest["files"][0]["fields"][0]["unit"] == "A"
    assert [(each["id"], each["why"]) for each in manifest["corrections"]] == [("c1", "a wrong shunt")]
    assert manifest["shots"][0]["attributes"] == {"ip": 1.2e6, "gas": "D2", "disrupted": True}
    coils = tmp_path / "out" / f"{daemon.topic('coils')}.parquet"
    assert duckdb.sql("select t, value from read_parquet(?) where coil_id = 'TF'", params=[str(coils)]).fetchall() == [
        (0, 1),
        (0.5, 11),
    ]
    assert np.array_equal(
        pl.read_parquet(tmp_path / "out" / f"{daemon.topic('equilibrium')}.parquet")["psi"].to_list(), psi
    )

    assert b"has" in daemon.run("export", daemon.machine, "--shot", 1, "--out", tmp_path / "out").stderr
    daq.correct("coils", shot=1, key="TF", bad=True, why="later")
    daemon.flush()
    again = daq.export(daemon.machine, shot=1, out=tmp_path / "again", as_of=manifest["as_of"])
    assert [file["sha256"] for file in again["files"]] == [file["sha256"] for file in manifest["files"]]
    flags = ["--shot", 1, "--out", tmp_path / "alone", "--as-of", manifest["as_of"], "--archive", daemon.cold]
    assert run("export", daemon.machine, *flags, env={"XDG_CACHE_HOME": str(tmp_path)}).returncode == 0
    assert (tmp_path / "alone" / coils.name).read_bytes() == coils.read_bytes()
    with pytest.raises(ingestd.NotFoundError, match="no shot"):
        daq.export(daemon.machine, shot=[1, 9], out=tmp_path / "slip")


@pytest.mark.filterwarnings("ignore::UserWarning:zarr", "error::FutureWarning")
def test_a_dataset_goes_to_netcdf_hdf5_and_zarr_and_back(start, tmp_path):
    daemon = start(TOPICS)
    daq, psi = described_shot(daemon)
    shot = daq.dataset(daemon.machine, 1)
    assert shot["diag.equilibrium.psi"].dims[1:] == ("r", "z")
    assert shot["diag.coils.TF"].dims == shot["diag.flux"].dims != shot["diag.coils.PF_1"].dims
    assert (shot.attrs["gas"], shot.attrs["ingestd_corrections"]) == ("D2", "c1")
    shot.to_netcdf(tmp_path / "shot.nc")
    shot.to_zarr(tmp_path / "shot.zarr")
    with netCDF4.Dataset(tmp_path / "shot.nc") as netcdf:
        assert (netcdf["diag.coils.TF"][:].tolist(), netcdf["diag.coils.TF"].units, netcdf.ip) == ([1, 11], "A", 1.2e6)
    with h5py.File(tmp_path / "shot.nc") as hdf5:
        assert np.array_equal(hdf5["diag.equilibrium.psi"], psi)
    assert zarr.open(tmp_path / "shot.zarr")["diag.coils.PF_1"][:].tolist() == list(range(8))

    for number, (topic, shots) in enumerate(
        [("coils", 1), ("coils", "1..2"), ("flux", "1..2"), ("equilibrium", 1), ("coils", None)]
    ):
        grid = daq.read(topic, shot=shots).to_xarray()
        grid.to_netcdf(tmp_path / f"{number}.nc")
        grid.to_zarr(tmp_path / f"{number}.zarr")
        for opened in (
            xr.load_dataset(tmp_path / f"{number}.nc"),
            xr.load_dataset(tmp_path / f"{number}.zarr", engine="zarr"),
        ):
            assert all(np.array_equal(opened[name], grid[name], equal_nan=True) for name in grid)
    assert daq.read("coils", shot="1..2").to_xarray()["gas"].values.tolist() == ["D2", ""]

    with_shots(daemon, 3, 4, 5)
    daq.write("coils", daq.read("coils", shot=1).to_xarray(separate=True), shot=3)
    assert (
        daq.read("coils", shot=3)
        .to_pandas()[["coil_id", "t", "value"]]
        .equals(daq.read("coils", shot=1).to_pandas()[["coil_id", "t", "value"]])
    )
    daq.write("equilibrium", xr.load_dataset(tmp_path / "3.nc").transpose("z", "r", ...), shot=4)
    assert np.array_equal(daq.read("equilibrium", shot=4).to_numpy("psi")[0], psi)
    milliseconds = xr.DataArray([0.0, 2.0], dims="time", attrs={"units": "ms"})
    old = xr.DataArray([[1.0, 2], [3, 4]], {"coil_id": ["X", "Y"], "time": milliseconds}, attrs={"units": "kA"})
    daq.write("coils", old, shot=5)
    assert daq.read("coils", shot=5, key="Y").to_pandas()[["t", "value", "unit"]].values.tolist() == [
        [0, 3, "kA"],
        [0.002, 4, "kA"],
    ]
    with pytest.raises(ValueError, match="time of their arrival"):
        daq.write("coils", old.assign_coords(time=[0.0, 2.0]), shot=5)

    with h5py.File(tmp_path / "old.h5", "w") as hdf5:
        hdf5["currents"], hdf5["t"] = np.array([[1, 2], [3, 4]], ">f4"), np.array([0, 0.25], ">f8")
        daq.write("coils", hdf5["currents"], key=["H1", "H2"], shot=4, t=hdf5["t"])
    assert daq.read("coils", shot=4).to_numpy().tolist() == [[1, 3], [2, 4]]


def test_the_catalogue_as_a_table(start):
    daemon = start({"coils": COILS})
    daq = with_shots(daemon, 1, 2, 3)
    frame = pd.DataFrame(
        {"shot_id": [1, 2, 3], "ip": [0.5e6, 1.5e6, np.nan], "gas": ["H2", "D2", "D2"], "n": [1, 2, 3]}
    )
    daq.set_catalogue(daemon.machine, frame)
    daq.set_attributes(daemon.machine, "last", n="many")
    daq.add_note(daemon.machine, 2, "good")
    table = daq.catalogue(daemon.machine, where="gas=D2")
    assert table.select(["shot_id", "ip", "n", "notes"]).to_pylist() == [
        {"shot_id": "2", "ip": 1.5e6, "n": "2", "notes": ["good"]},
        {"shot_id": "3", "ip": None, "n": "many", "notes": []},
    ]
    assert table["trigger"][0].as_py() == datetime.datetime(2025, 3, 1, 12, 3, 21, tzinfo=datetime.UTC)
    assert daq.catalogue(daemon.machine, where=["gas=D2", "ip<1e6"]).num_rows == 0
