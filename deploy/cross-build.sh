#!/usr/bin/env bash
# Builds a run-only worker for aarch64 boards that have Debian 12 (docs/farm.md). It leaves
# hone-worker and hone-runner in build/aarch64/bin.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build=$PWD/build/aarch64
sysroot=$build/sysroot
libraries=libc6-dev,libstdc++-12-dev,libabsl-dev,libcli11-dev,libgrpc++-dev,libhwloc-dev
libraries+=,libprotobuf-dev,libseccomp-dev,libssl-dev,protobuf-compiler-grpc

deploy/install-packages.sh build cross
if [[ ! -d $sysroot ]]; then
  rm -rf "$sysroot.new"
  mkdir -p "$build"
  mmdebstrap --quiet --variant=extract --arch=arm64 --include="$libraries" bookworm "$sysroot.new"
  # An absolute link would lead to this machine's library.
  find "$sysroot.new" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$sysroot.new$(readlink "$link")" "$link"
  done
  mv "$sysroot.new" "$sysroot"
fi

export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig
# With Clang, since Debian's GCC for aarch64 is too old. The C++ library is the board's own.
cmake --preset default -B "$build" -DHONE_RUN_ONLY=ON -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT="$sysroot" -DCMAKE_LINKER_TYPE=LLD \
  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
  -DCMAKE_{C,CXX}_COMPILER_TARGET=aarch64-linux-gnu -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
  -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}=ONLY
cmake --build "$build" --target hone-worker
