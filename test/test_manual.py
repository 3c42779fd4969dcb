"""The commands of the README and the manual, as they are printed but for their ports."""

import contextlib
import doctest

import h5py
import ingestd
import pyarrow.parquet as pq
import xarray as xr

from harness.demo import Demo
from harness.docs import as_printed, blocks, printed_daemon, run_script, steps
from harness.process import eventually, free_port


def test_the_readme(tmp_path):
    first, second = blocks("README.md", "sh")
    assert first == "go run ./cmd/ingestd demo\ngo install ./cmd/ingestd\n"
    with Demo(tmp_path) as demo:
        assert "mirnov" in run_script(second, tmp_path, demo.url)
    assert pq.read_metadata(tmp_path / "shot.parquet").num_rows > 0


def follow_task(page, folder, url, daemon):
    """Runs each command of a page, and holds its output against what is printed."""
    for block in blocks(page, "console"):
        for command, printed in steps(block):
            script = f"DAEMON_PID={daemon.child.pid}; " + command.replace("http://127.0.0.1:9470", url)
            output = run_script(script, folder, url)
            assert as_printed(output, printed), (command, output)
    session = doctest.DocTestParser().get_doctest("".join(blocks(page, "pycon")), {}, page, page, 0)
    assert doctest.DocTestRunner().run(session).failed == 0


def test_the_tasks_from_old_files_to_an_alert(tmp_path, monkeypatch):
    with printed_daemon("docs/tasks/old-files.md", tmp_path) as (daemon, url):
        monkeypatch.setenv("INGESTD_URL", url)
        for task in "old-files", "python", "compare", "correct", "alert":
            follow_task(f"docs/tasks/{task}.md", tmp_path, url, daemon)
    assert pq.read_table(tmp_path / "shot-102" / "breeder.diag.scope.parquet")["value"][1].as_py() == 25


def test_connecting_a_digitizer(tmp_path):
    (config,), (shown,) = blocks("docs/tasks/digitizer.md", "yaml"), blocks("docs/tasks/digitizer.md", "text")
    feed, http, kafka = (str(free_port()) for _ in range(3))
    ports = f"http: {{listen: '127.0.0.1:{http}'}}\nkafka: {{embedded: {{listen: '127.0.0.1:{kafka}'}}}}\n"
    (tmp_path / "ingestd.yaml").write_text(config.replace("4210", feed) + ports)
    script = "".join(blocks("docs/tasks/digitizer.md", "sh")).replace("4210", feed)
    output = run_script(script, tmp_path, f"http://127.0.0.1:{http}")
    assert all(f"Z,{line}\n" in output for line in shown.splitlines()), output
    assert (output.count("10100"), "Every expected feed" in output) == (2, True)


def test_corrections_and_analysis(tmp_path):
    with Demo(tmp_path) as demo:
        daq = ingestd.connect(demo.url)
        eventually(lambda: daq.shot("breeder", 1)["verdict"] == "whole")
        shown = run_script("".join(blocks("docs/corrections.md", "sh")), tmp_path, demo.url)
        assert all(
            text in shown for text in ("Nothing was recorded", "corrected by c1", "(undone by c2)", "2 (current)")
        )
        shown = run_script("".join(blocks("docs/analysis.md", "sh")), tmp_path, demo.url)
        assert all(text in shown for text in ("a locked mode", "RMS", "shot-1/breeder.magnetics.mirnov.parquet"))

        xr.Dataset({"PF1": ("t", [1.0, 2.0], {"units": "A"})}, {"t": [0, 0.5]}).to_netcdf(tmp_path / "901.nc")
        with h5py.File(tmp_path / "901.h5", "w") as old:
            old["tf/current"], old["tf/time"] = [3.0, 4.0], [0, 0.5]
        with contextlib.chdir(tmp_path):
            for example in blocks("docs/python.md", "python")[2:4]:
                exec(example, {"daq": daq})
        assert xr.load_dataset(tmp_path / "shot.nc").attrs["gas"] == "D2"
        assert daq.read("breeder.magnetics.coil_current", shot=901).to_numpy().tolist() == [[1, 2], [3, 4]]
