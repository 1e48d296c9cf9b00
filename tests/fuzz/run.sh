#!/usr/bin/env bash
# Fuzzes the readers of users' files under ASan and UBSan. It needs a finished build. Inputs that
# find new code, and any that fail, stay in build/fuzz.
# usage: tests/fuzz/run.sh [SECONDS] [kernel] [schedule] [npy] [onnx]     (default: 600 each, for all)
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
seconds=${1:-600}
names=("${@:2}")
((${#names[@]} > 0)) || names=(kernel schedule npy onnx)

deploy/install-packages.sh fuzz
flags="--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)") -O1 -gline-tables-only"
flags+=" -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"
cmake --preset default -B build/fuzz -DHONE_FUZZ=ON -DCMAKE_CXX_COMPILER=clang++-22 \
  -DCMAKE_CXX_FLAGS_RELEASE="$flags" >/dev/null
cmake --build build/fuzz --target "${names[@]/#/fuzz_}"

[[ -d build/fuzz/corpus/onnx ]] ||
  PYTHONPATH=tests /usr/bin/python3 -B -m fuzz.seeds build/bin/hone build/fuzz/corpus
for name in "${names[@]}"; do
  "build/fuzz/bin/fuzz_$name" -max_total_time="$seconds" -max_len=4096 -timeout=60 \
    -artifact_prefix="build/fuzz/$name-" -print_final_stats=1 "build/fuzz/corpus/$name"
done
