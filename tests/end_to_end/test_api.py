"""The API from outside, and the files that deploy a farm. `.ci/run` installs these tests' tools."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.command import ROOT


def output(program, *words, **options):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    return subprocess.check_output([program, *words], text=True, **options)


def test_the_manuals_tuning_run_gives_a_library(farm):
    output("grpcurl", "-version")
    farm.serve().add_worker("one")
    Path("docs").symlink_to(ROOT / "docs")
    blocks = re.findall(r"```sh\n(.*?)```", Path("docs/api.md").read_text(), re.DOTALL)
    settings = {"HONE_SERVER": farm.address, "HONE_TOKEN": farm.token("user").text}
    summary = output("bash", "-euo", "pipefail", "-c", "".join(blocks), env=os.environ | settings)
    assert json.loads(summary)["trials"] > 0
    assert "matmul_run" in Path("matmul.h").read_text()
    describe = ctypes.CDLL(str(Path("libmatmul.so").absolute())).matmul_describe
    describe.restype = ctypes.c_char_p
    assert json.loads(describe())["tensors"][0]["shape"] == [128, 128]


def test_buf_finds_nothing_to_say():
    assert output("buf", "lint", cwd=ROOT / "proto") == ""


def test_compose_starts_workers_only_once_they_have_a_token():
    file = ROOT / "deploy/container/compose.yaml"
    flags = ["-f", file, "--profile", "cuda", "config", "--format", "json"]
    services = json.loads(output("docker-compose", *flags))["services"]
    for name in ("worker", "cuda-worker"):
        assert (
            services[name]["depends_on"]["token"]["condition"] == "service_completed_successfully"
        )
    assert services["server"]["ports"][0]["host_ip"] == "127.0.0.1"


def test_the_chart_has_a_daemon_set_for_each_kind_of_node():
    chart = ROOT / "deploy/helm/hone"
    output("helm", "lint", "--strict", chart)
    usual = output("helm", "template", "farm", chart)
    assert (usual.count("kind: DaemonSet"), usual.count("nvidia.com/gpu: 1")) == (2, 1)
    arm = (
        "workers.cuda=null,workers.arm.cores=2,workers.arm.memory=1Gi,workers.arm.nodeSelector.a=b"
    )
    names = re.findall(
        r"\n  name: farm-(worker-\w+)", output("helm", "template", "farm", chart, "--set", arm)
    )
    assert names == ["worker-arm", "worker-cpu"]
