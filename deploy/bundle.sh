#!/usr/bin/env bash
# Builds Hone, and packs it into one archive that runs wherever it is unpacked (docs/gpu.md).
# usage: deploy/bundle.sh [ARCHIVE]     (default: build/hone.tar.xz)
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
archive=$(realpath --canonicalize-missing "${1:-$root/build/hone.tar.xz}")
most_bytes=60000000
cd "$root"

deploy/install-packages.sh build bundle
[[ -f build/build.ninja ]] || cmake --preset default -DHONE_TESTS=OFF
cmake --build build --target hone hone-server hone-worker

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/hone
mkdir -p "$bundle"/{bin,lib,licences}
programs=(build/bin/hone{,-server,-worker,-builder,-runner})

# The C library stays the system's: its drivers are loaded into these programs, and may need a later
# version than this machine has.
mapfile -t libraries < <(ldd "${programs[@]}" | awk '$2 == "=>" { print $3 }' | sort -u |
  grep -Ev '/(ld-linux[^/]*|libc|libm|libdl|libpthread|libresolv|librt|libgcc_s)\.so')
install --strip "${programs[@]}" "$bundle/bin"
install --strip -m 644 "${libraries[@]}" "$bundle/lib"
# Unlike LD_LIBRARY_PATH, a run path does not reach what a driver loads for itself.
for file in "$bundle"/{bin,lib}/*; do patchelf --set-rpath "\$ORIGIN/../lib" "$file"; done

printf '*/%s\n' "${libraries[@]##*/}" | xargs dpkg-query --search | cut -d: -f1 | sort -u |
  while read -r package; do cp "/usr/share/doc/$package/copyright" "$bundle/licences/$package"; done

tar -c --exclude=__pycache__ README.md CHANGELOG.md docs proto/hone tests/{bench,gpu,harness} |
  tar -x -C "$bundle"
for command in check bench; do
  cat >"$bundle/bin/hone-gpu-$command" <<END
#!/bin/sh
root=\$(dirname "\$(dirname "\$(readlink -f "\$0")")")
PYTHONPATH="\$root/tests\${PYTHONPATH:+:\$PYTHONPATH}" exec python3 -B -m gpu.$command \\
  --hone "\$root/bin/hone" "\$@"
END
  chmod 755 "$bundle/bin/hone-gpu-$command"
done

tar -c -C "$staging" --owner=0 --group=0 --sort=name hone |
  xz --threads=0 --x86 --lzma2=preset=6,dict=32MiB >"$archive"
bytes=$(stat --format=%s "$archive")
echo "Wrote $archive: $((bytes / 1000000)) MB."
if ((bytes >= most_bytes)); then
  echo "$0: a bundle must be under $((most_bytes / 1000000)) MB" >&2
  exit 1
fi
