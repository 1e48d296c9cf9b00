#!/usr/bin/env bash
# Installs what is missing, builds Hone, and runs every test. Arguments go to CTest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

deploy/install-packages.sh build test
cmake --preset default -DHONE_TESTS=ON
cmake --build build
ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
