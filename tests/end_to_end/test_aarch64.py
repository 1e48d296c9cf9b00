"""An aarch64 run-only worker under qemu. It is slow, so docs/farm.md says how to ask for it."""

import shlex
import shutil

import pytest

from harness.cases import load_cases
from harness.farm import Farm
from harness.references import mismatch, pose
from harness.steps import assert_all_right, matmul, records, run


def pytest_generate_tests(metafunc):
    path = metafunc.config.getoption("--cases")
    cases = [matmul(37, 41, 43), *(load_cases(path.absolute()) if path.exists() else [])]
    metafunc.parametrize("case", cases, ids=[case.name for case in cases])


@pytest.fixture(scope="module")
def mixed(program, pytestconfig, tmp_path_factory):
    """A board that cannot compile, and this machine."""
    if not (given := pytestconfig.getoption("--aarch64")):
        pytest.skip("needs --aarch64")
    built = pytestconfig.invocation_params.dir / given
    qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", str(built / "sysroot")]
    folder = tmp_path_factory.mktemp("board")
    # This machine's kernel cannot start the runner by itself.
    runner = folder / "hone-runner"
    runner.write_text(f"#!/bin/sh\nexec {shlex.join([*qemu, str(built / 'bin/hone-runner')])}\n")
    runner.chmod(0o755)
    worker = shutil.copy(built / "bin/hone-worker", folder)
    with Farm(program, folder / "farm") as farm:
        farm.serve().add_worker("builder")
        farm.add_worker("qemu", "--run-only", "--device-name", "board", command=[*qemu, worker])
        assert farm.workers()["qemu"]["run_only"]
        yield farm


def test_tunes_and_runs_what_this_machine_built(mixed, case):
    user = mixed.client()
    workload = [*case.workload, "--device", "board"]
    summary = user.json("tune", *workload, "--trials", 4)
    assert_all_right(summary)
    assert {record["worker"] for record in records(user, *workload)} <= {"qemu", ""}
    problem = pose(case)
    assert (
        mismatch(run(user, problem.inputs, problem.output_name, *workload), problem.expected)
        is None
    )
