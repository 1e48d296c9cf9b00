#!/usr/bin/env bash
# Installs what is missing, builds Hone without its tests, and tunes an example.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD

deploy/install-packages.sh build
cmake --preset default -DHONE_TESTS=OFF
cmake --build build

# Whole paths, so that the command which the summary suggests works from any folder.
"$root/build/bin/hone" tune "$root/docs/examples/matmul.hone" --dim M=128,N=128,K=128
