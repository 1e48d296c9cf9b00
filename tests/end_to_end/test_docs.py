"""The manual's examples work as they are written."""

import re

import pytest

from harness.command import ROOT
from harness.steps import write

EXAMPLES = ROOT / "docs/examples"


def test_each_stage_of_the_scheduling_walk_through_is_legal_and_right(hone):
    manual = (ROOT / "docs/scheduling.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```steps\n(.*?)```", manual, re.DOTALL)
    assert len(blocks) >= 3
    workload = [EXAMPLES / "matmul_relu.hone", "--dim", "M=128,N=128,K=128"]
    for count in range(len(blocks) + 1):
        steps = write("my.steps", "".join(blocks[:count]))
        exported = hone.json("export", *workload, "--schedule", steps, "--name", "k", "-o", "out")
        assert exported["checked"]


def test_the_schedule_for_a_gpu_is_legal_and_right(hone):
    manual = (ROOT / "docs/scheduling.md").read_text(encoding="utf-8")
    (steps,) = re.findall(r"```gpu-steps\n(.*?)```", manual, re.DOTALL)
    workload = [EXAMPLES / "matmul_relu.hone", "--dim", "M=128,N=128,K=128", "--device", "opencl:0"]
    workload += ["--schedule", write("my.steps", steps)]
    assert "stack Product: f32[16]" in hone.text("show", *workload, "--as", "loops")
    assert hone.json("export", *workload, "--name", "k", "-o", "out")["checked"]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
