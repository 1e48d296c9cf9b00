#!/usr/bin/env bash
# Races Hone against TVM, ONNX Runtime and PyTorch, and rewrites docs/performance.md's figures.
# usage: tests/bench/run.sh [--python PYTHON] [OPTION...] [NAME...]     (--help lists them)
#        tests/bench/run.sh models|sizes [--python PYTHON] [OPTION...] [NAME...]
# The peers are installed under build/, unless --python names an interpreter that has them.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

module=bench
if [[ ${1-} == models || ${1-} == sizes ]]; then
  module=bench.$1
  shift
fi

python=
arguments=()
while (($# > 0)); do
  case $1 in
    --python=*) python=${1#*=} ;;
    --python)
      python=${2:?--python needs an interpreter}
      shift
      ;;
    *) arguments+=("$1") ;;
  esac
  shift
done

# Standard output is the table's.
{
  "$root/deploy/install-packages.sh" build bench
  [[ -f $root/build/build.ninja ]] || cmake -S "$root" --preset default -DHONE_TESTS=OFF
  cmake --build "$root/build" --target hone hone-server hone-worker
  if [[ -z $python ]]; then
    python=$root/build/bench-venv/bin/python
    [[ -x $python ]] || /usr/bin/python3 -m venv "$root/build/bench-venv"
    "$python" -m pip install --quiet --disable-pip-version-check -r "$root/tests/bench/requirements.txt"
  fi
} >&2

PYTHONPATH=$root/tests exec "$python" -m "$module" "${arguments[@]}"
