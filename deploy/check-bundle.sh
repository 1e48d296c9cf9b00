#!/usr/bin/env bash
# Shows that a bundle tunes a kernel in a fresh, minimal Debian root. If this machine has the CUDA
# toolkit, the bundle must then compile with that as well. It needs root, and Debian's mirror.
# usage: deploy/check-bundle.sh ARCHIVE [SUITE]     (default: bookworm)
set -euo pipefail
archive=${1:?usage: $0 ARCHIVE [SUITE]}

"$(dirname "${BASH_SOURCE[0]}")/install-packages.sh" bundle
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
debootstrap --variant=minbase "${2:-bookworm}" "$root" >/dev/null
mkdir "$root/opt/any place"
tar -xf "$archive" -C "$root/opt/any place"

cat >"$root/check.sh" <<'END'
set -eu
cd "/opt/any place/hone"
trap 'bin/hone stop' EXIT
set -- docs/examples/matmul.hone --dim M=128,N=128,K=128
bin/hone devices
bin/hone tune "$@" --budget 3s
bin/hone export "$@" --require-tuned --name matmul -o /tmp/cpu
if [ -d /usr/local/cuda ]; then bin/hone export "$@" --target sm_90 --name matmul -o /tmp/cuda; fi
END

# The mounts go when the namespace does.
unshare --mount bash -es "$root" <<'END'
mount -t proc proc "$1/proc"
mount --rbind /sys "$1/sys"
if [[ -d /usr/local/cuda ]]; then mount --mkdir --bind -o ro /usr/local/cuda "$1/usr/local/cuda"; fi
chroot "$1" env -i HOME=/root PATH=/usr/bin sh /check.sh
END
echo "The bundle works in a minimal Debian root."
