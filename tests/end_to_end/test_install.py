"""An installed Hone, and a project that uses it."""

import os
import shutil
import subprocess

import pytest

from harness.command import ROOT, serving
from harness.steps import matmul


def output(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix") / "any place"
    output("cmake", "--install", program.parents[1], "--prefix", folder)
    return folder


def test_a_project_builds_a_kernel_from_records_and_calls_a_farm(prefix, farm, tmp_path):
    shutil.copytree(prefix / "share/doc/hone/docs/examples", "examples")
    with serving(prefix / "bin/hone", tmp_path / "data") as hone:
        hone.text("tune", *matmul(2, 2, 2).workload, "--trials", 1)
        hone.text("records", "export", "--best", "-o", "examples/project/best.jsonl")
    lists = tmp_path / "work/examples/project/CMakeLists.txt"
    lists.write_text(lists.read_text().replace("K=2)", "K=2 RECORDS best.jsonl REQUIRE_TUNED)"))
    output("cmake", "-GNinja", "-Sexamples/project", "-Bout", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "from the best record" in output("cmake", "--build", "out")
    assert output("out/square") == "7 10 15 22\n"

    farm.serve().add_worker("one", "--device-name", "abacus")
    token = os.environ | {"HONE_TOKEN": farm.token("reader").text}
    assert output("out/list_devices", farm.address, env=token) == "abacus\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", ["records", "report"]),
        ("--json records ''", ["list", "best", "show", "diff", "export", "import", "prune"]),
        ("records list k.hone --o", ["--outcome", "--older-than"]),
        ("tune --dat", ["--data"]),
        ("tune ''", []),
    ],
)
def test_bash_completes_commands_and_flags(prefix, line, expected):
    script = f"""source "$1/share/bash-completion/completions/hone"
        COMP_WORDS=(hone {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _hone "$1/bin/hone"; echo "${{COMPREPLY[@]}}" """
    assert output("bash", "-c", script, "-", prefix).split() == expected


def test_the_packages_have_one_version(prefix):
    version = output(prefix / "bin/hone", "--version").split()[1]
    assert f'version = "{version}"' in (ROOT / "client/python/pyproject.toml").read_text()
    assert f"appVersion: {version}" in (ROOT / "deploy/helm/hone/Chart.yaml").read_text()
