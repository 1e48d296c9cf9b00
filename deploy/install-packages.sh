#!/usr/bin/env bash
# Installs whichever of Hone's dependencies are missing, on Debian 12 or Ubuntu 24.04 and later.
# usage: deploy/install-packages.sh [build] [test] [bench] [bundle] [lint] [fuzz] [cross]
#        (default: build)
set -euo pipefail

packages=()
for group in "${@:-build}"; do
  case $group in
    build)
      packages+=(dpkg-dev file ninja-build mold clang-22 lld-22 llvm-22-dev liblld-22-dev libabsl-dev libcli11-dev
        libgrpc++-dev libhwloc-dev libmicrohttpd-dev libonnx-dev libprotobuf-dev libseccomp-dev libsimdjson-dev libsqlite3-dev
        libssl-dev pkgconf prometheus-cpp-dev protobuf-compiler protobuf-compiler-grpc)
      ;;
    test)
      packages+=(binutils chromium jq procps python3-dev python3-venv libdlpack-dev libgmock-dev libgtest-dev libonnx-testdata ocl-icd-opencl-dev oclgrind
        openssl pocl-opencl-icd python3-grpcio python3-numpy python3-protobuf python3-pytest
        python3-onnx qemu-user)
      if [[ $(uname -m) != aarch64 ]]; then
        packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
      fi
      ;;
    bench) packages+=(python3-venv) ;;
    bundle) packages+=(binutils debootstrap patchelf xz-utils) ;;
    lint) packages+=(clang-format-22 clang-tidy-22 git python3-venv shellcheck) ;;
    fuzz) packages+=(libclang-rt-22-dev python3-numpy) ;;
    cross) packages+=(mmdebstrap) ;;
    *)
      echo "$0: '$group' is not one of build, test, bench, bundle, lint, fuzz and cross" >&2
      exit 2
      ;;
  esac
done

if ! command -v apt-get >/dev/null; then
  echo "$0: this system has no apt. Install its equivalents of: ${packages[*]}" >&2
  exit 1
fi

missing=()
for package in "${packages[@]}"; do
  if [[ $(dpkg-query --show --showformat '${db:Status-Abbrev}' "$package" 2>/dev/null) != *[ih]i* ]]; then
    missing+=("$package")
  fi
done
((${#missing[@]} > 0)) || exit 0

echo "Installing ${missing[*]}" >&2
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
