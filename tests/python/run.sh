#!/usr/bin/env bash
# Builds the Python package's wheel, installs it in BUILD/python/venv, and tests it there. PyTorch's
# tests run if that has been installed there too.
# usage: tests/python/run.sh BUILD [PYTEST ARGUMENT...]
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath "${1:?usage: $0 BUILD}")
python=$build/python/venv/bin/python
export PATH=$build/python/venv/bin:$build/bin:$PATH CXX=${CXX:-c++}
pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }

[[ -x $python ]] || /usr/bin/python3 -m venv "$build/python/venv"
pip install -r "$root/tests/python/requirements.txt"
rm -f "$build"/python/hone-*.whl
pip wheel --no-deps --no-build-isolation --config-settings "build-dir=$build/python/build" \
  --wheel-dir "$build/python" "$root/client/python"
pip uninstall --yes hone 2>/dev/null
pip install "$build"/python/hone-*.whl
exec "$python" -B -m pytest -q "$root/tests/python" "${@:2}"
