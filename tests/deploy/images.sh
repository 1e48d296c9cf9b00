#!/usr/bin/env bash
# Builds the images from a clone of HEAD, and so the .deb files, and tunes a kernel with them: on a
# farm of two containers, and in one alone. It needs root and buildah, and no container engine.
# usage: tests/deploy/images.sh [FLAG FOR buildah build...]
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
containers=()
trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait; buildah rm "${containers[@]}" >/dev/null; rm -rf "$work"' EXIT
export STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot

git clone --quiet "file://$root" "$work/clone"
for target in server worker cuda-worker; do
  buildah build --layers --format docker --target "$target" --tag "hone-$target" "$@" \
    --file deploy/container/Dockerfile "$work/clone"
  containers+=("$(buildah from "hone-$target")")
done

install -d -o 7070 -m 700 "$work/data" "$work/token"
inside() { buildah run --volume "$work/data:/data" --volume "$work/token:/token" "${containers[$1]}" -- "${@:2}"; }
is_healthy() {
  inside "$1" sh -c "$(buildah inspect --format '{{index .Docker.Config.Healthcheck.Test 1}}' "${containers[$1]}")"
}
await() { for _ in {1..60}; do "$@" && return; sleep 1; done; false; }
workload=(/usr/share/doc/hone/docs/examples/matmul.hone --dim "M=64,N=64,K=64")

[[ $(inside 0 id -u) == 7070 ]]
inside 0 hone tune "${workload[@]}" --budget 2s
inside 0 hone export "${workload[@]}" --require-tuned --name matmul -o /tmp/out
inside 0 hone stop

inside 0 hone serve --listen 127.0.0.1:7070 &
await is_healthy 0
inside 0 sh -c 'hone token create --role worker >/token/worker'
inside 1 timeout 30 hone worker --server 127.0.0.1:7070 --token-file /token/worker &
await inside 0 sh -c 'hone devices | grep -q idle'
is_healthy 1
inside 0 hone tune "${workload[@]}" --threads 1 --budget 2s
inside 0 hone stop
wait
inside 2 test -s /usr/local/cuda/lib64/libnvrtc.so.13
echo "The images work."
