"""What users install, outside the checkout. The git URL gives what is committed."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import requests

from harness.demo import Demo
from harness.docs import blocks
from harness.process import ROOT

pytestmark = pytest.mark.timeout(900)


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def runs_the_demo(binary, folder):
    with Demo(folder, binary) as demo:
        assert "uPlot" in requests.get(demo.url, timeout=30).text
        assert "2000000" in call(binary, "shot", "show", "breeder", "1", "--url", demo.url, cwd=folder)


def emulated(binary):
    """This QEMU also emulates child processes, such as the embedded broker."""
    qemu, script = ROOT / ".cache" / "qemu" / "bin" / "qemu-execve-aarch64", binary.with_name("emulated")
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [qemu, "-execve", qemu, binary]))} "$@"\n')
    script.chmod(0o755)
    return script


@pytest.mark.parametrize("architecture, elf_machine", [("amd64", 62), ("arm64", 183)])
def test_a_release_archive(tmp_path, architecture, elf_machine):
    (archive,) = ROOT.glob(f"dist/*-{architecture}.tar.gz")
    assert f"{archive.name}: OK" in call("sha256sum", "--check", "SHA256SUMS", cwd=ROOT / "dist")
    call("tar", "-xzf", archive, cwd=tmp_path)
    (binary,) = tmp_path.glob("*/ingestd")
    assert binary.read_bytes()[18] == elf_machine
    if architecture == "arm64":
        binary = emulated(binary)
    assert f"ingestd-{call(binary, 'version').split()[1].rstrip(',')}-linux" in archive.name
    runs_the_demo(binary, tmp_path)


def test_a_git_url(tmp_path):
    call("git", "clone", "--quiet", ROOT.as_uri(), tmp_path / "clone")
    call(
        "go", "install", "-trimpath", "./cmd/ingestd", cwd=tmp_path / "clone", env=os.environ | {"GOBIN": str(tmp_path)}
    )
    shutil.rmtree(tmp_path / "clone")
    runs_the_demo(tmp_path / "ingestd", tmp_path)


def test_the_build_step_of_the_image(tmp_path):
    steps = (ROOT / "Dockerfile").read_text().partition("FROM scratch")[0]
    for names in re.findall(r"^COPY (.*) \S+$", steps, re.M):
        call("cp", "-r", *names.split(), tmp_path, cwd=ROOT)
    call("sh", "-ec", re.findall(r"^RUN (.*)", steps, re.M)[-1].replace("/out", "out"), cwd=tmp_path)
    runs_the_demo(tmp_path / "out" / "ingestd", tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_client_plots_a_shot_of_the_demo(tmp_path, source):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    python, wanted = tmp_path / "venv" / "bin" / "python", f"git+file://localhost{ROOT}#subdirectory=python"
    if source == "wheel":
        call(python, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT / "python", cwd=tmp_path)
        wanted = next(tmp_path.glob("*.whl")).as_uri()
    call(python, "-m", "pip", "install", "--quiet", f"ingestd[plot] @ {wanted}")
    example = blocks("docs/python.md", "python")[0]
    picture = f"{os.environ.get('SCREENSHOTS', tmp_path)}/python-shot.png"
    finish = f"import matplotlib.pyplot as p; p.gcf().set_size_inches(9, 3.6); p.tight_layout(); p.savefig({picture!r})"
    check = "print(p.gca().get_xlabel(), p.gca().get_ylabel(), [len(line.get_xdata()) for line in p.gca().lines])"
    with Demo(tmp_path) as demo:
        env = os.environ | {"INGESTD_URL": demo.url, "MPLBACKEND": "agg"}
        printed = call(python, "-c", f"{example}\n{finish}\n{check}", cwd=tmp_path, env=env)
    assert printed == "t [s] value [V] [500, 500, 500, 500]\n"
