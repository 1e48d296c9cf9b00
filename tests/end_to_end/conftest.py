"""Fixtures. Each test runs in an empty folder of its own, and every server is stopped."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("farm", "harness")

from harness.command import DEFAULT_PROGRAM, ROOT, Hone, serving  # noqa: E402
from harness.farm import Farm  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--hone", type=Path, default=DEFAULT_PROGRAM, help="the program to test")
    parser.addoption("--cc", default="cc", help="compiles the libraries' callers")
    suite = ROOT.parent / "shared/suite/cases.json"
    parser.addoption("--cases", type=Path, default=suite, help="the kernel suite's cases")
    parser.addoption("--aarch64", type=Path, help="the folder that deploy/cross-build.sh made")
    parser.addoption("--budget", help="tune each case of the suite for this long, such as 10s")


@pytest.fixture(scope="session")
def program(pytestconfig: pytest.Config) -> Path:
    return Path(pytestconfig.invocation_params.dir, pytestconfig.getoption("--hone"))


@pytest.fixture(scope="session")
def cc(pytestconfig: pytest.Config) -> str:
    return str(pytestconfig.getoption("--cc"))


@pytest.fixture(scope="module")
def hone(program: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Hone]:
    """One data directory for the whole module."""
    with serving(program, tmp_path_factory.mktemp("data")) as bound:
        yield bound


@pytest.fixture
def fresh(program: Path, tmp_path: Path) -> Iterator[Hone]:
    """A data directory that does not exist yet."""
    with serving(program, tmp_path / "data") as bound:
        yield bound


@pytest.fixture
def farm(program: Path, tmp_path: Path) -> Iterator[Farm]:
    """One that is not serving yet."""
    with Farm(program, tmp_path / "farm") as made:
        yield made


@pytest.fixture(autouse=True)
def _own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    yield
    shutil.rmtree(folder)
