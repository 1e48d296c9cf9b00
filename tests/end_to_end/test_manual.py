"""Runs the commands of the README and the manual, each page's in order, with brief tunes."""

import os
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness.command import ROOT, serving
from harness.onnx_graph import save
from harness.small_models import classifier
from harness.steps import save_inputs, write

# These need root, a GPU, a cluster or minutes. Each is with what runs it instead.
ELSEWHERE = {
    r"deploy/quickstart\.sh|tests/run\.sh": "the build and the tests",
    r"cmake --install": "test_install.py",
    r"(IFS=|base64|call\(\)|SECRET=|}|jq) ?": "test_api.py",
    r"pip ": "tests/python/run.sh",
    r"cmake --build build --target package|docker compose": "tests/deploy/images.sh",
    r"sbatch": "tests/deploy/slurm.sh",
    r"tar -xf hone|hone/bin/": "deploy/check-bundle.sh and test_gpu.py",
    r"\./hone-worker --run-only|sudo apt install|.*test_aarch64": "test_aarch64.py",
    r"tests/bench/run\.sh|PYTHONPATH=tests": "test_benchmark.py and test_models.py, in part",
    r"hone .*--device pi": "test_models.py, on a worker of this machine",
    r"build/tests/bin/": "CTest, with fewer draws",
    r"(sudo|echo HONE_SERVER|helm install|kubectl)\b": "nothing: they need systemd or Kubernetes",
    r"hone devices --server localhost:7070": "nothing: it follows docker compose",
}
STAND_INS = {
    r"^hone tune (?!.*--trials)": "hone tune --trials 2 ",
    r"4096": "40",
    r"cuda:0": "opencl:0",
    r"^hone worker .*": r"\g<0> & until hone devices | grep -q idle; do sleep 0.1; done",
    r"^hone token revoke 3": "hone token revoke 1",
}


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = map(str.strip, "".join(blocks).replace("\\\n", "").splitlines())
    return [
        line
        for line in lines
        if line and not line.startswith("#") and not re.match("|".join(ELSEWHERE), line)
    ]


@pytest.mark.parametrize(
    "page",
    [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if commands(page)],
    ids=lambda page: page.stem,
)
def test_every_command_succeeds(page, program, fresh):
    Path("docs").symlink_to(ROOT / "docs")
    save_inputs({"a": np.ones((3, 4), np.float32), "b": np.ones((4, 5), np.float32)})
    network, problem = classifier()
    save(network, "resnet18.onnx")
    save_inputs(problem.inputs)
    library = (ROOT / "docs/library.md").read_text(encoding="utf-8")
    write("linear.hone", re.search(r"```\n(kernel .*?)```", library, re.DOTALL)[1])
    write("main.c", re.search(r"```c\n(.*?)```", library, re.DOTALL)[1])

    script = "\n".join(commands(page))
    for pattern, replacement in STAND_INS.items():
        script = re.sub(pattern, replacement, script, flags=re.MULTILINE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        script = re.sub(r"[\w.]+:7070", f"127.0.0.1:{free.getsockname()[1]}", script)
    settings = {"HONE_DATA": str(fresh.data), "EDITOR": "touch"}
    settings["PATH"] = f"{program.parent}:{os.environ['PATH']}"
    leaving = "trap 'jobs -p | xargs -r kill; wait' EXIT\n"
    with serving(program, Path("other").absolute()):
        subprocess.run(
            ["bash", "-exc", leaving + script], env=os.environ | settings, check=True, timeout=120
        )
    if page.stem == "library":
        assert subprocess.check_output("./main", text=True) == "6\n"


def test_the_languages_example_compiles(hone):
    manual = (ROOT / "docs/language.md").read_text(encoding="utf-8")
    source = re.search(r"```\n(.*?)```", manual, re.DOTALL)[1]
    dims = ",".join(f"{name}=8" for name in set(re.findall(r"[\[ ]([A-Z])[\],]", source)))
    assert hone.json("bench", write("scores.hone", source), "--dim", dims)["seconds"] > 0
