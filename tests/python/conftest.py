import subprocess

import pytest


@pytest.fixture(scope="session", autouse=True)
def data(tmp_path_factory):
    """The data directory, whose path is too long for a socket's."""
    folder = tmp_path_factory.mktemp("data") / ("long name " * 12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HONE_DATA", str(folder))
        patch.delenv("HONE_SERVER", raising=False)
        yield folder
        subprocess.run(["hone", "stop"], check=True, capture_output=True)
