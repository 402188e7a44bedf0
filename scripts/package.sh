#!/usr/bin/env bash
# Packs build/tpu-run as a wheel, a .deb and a tarball, into the folder given. Use it through
# ./dev package, which builds first.
set -euo pipefail
umask 022
mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")/.."

binary=$PWD/build/tpu-run
version=$("$binary" --version | cut -d ' ' -f 2)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Every file gets this time, so that one binary always gives the same packages.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(stat -c %Y "$binary")}

# stage PREFIX [CMAKE SETTINGS]
stage() {
  cmake -S packaging -B "$scratch/build" -G Ninja --fresh -DTPU_RUN_BINARY="$binary" "${@:2}" >/dev/null
  cmake --install "$scratch/build" --prefix "$1" >/dev/null
}

make_wheel() {
  .tools/package/bin/python -m build --quiet --wheel --no-isolation --outdir "$scratch/out" \
    -Ccmake.source-dir=packaging -Ccmake.define.TPU_RUN_BINARY="$binary" >&2
}

make_deb() {
  local tree=$scratch/deb architecture size
  stage "$tree/usr" -DTPU_RUN_MODULE_DIR=lib/python3/dist-packages \
    -DTPU_RUN_ZSH_DIR=share/zsh/vendor-completions
  gzip -9n "$tree/usr/share/man/man1/tpu-run.1"
  architecture=$(dpkg --print-architecture)
  size=$(du -sk --apparent-size "$tree" | cut -f 1)
  mkdir "$tree/DEBIAN"
  sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$size/" \
    packaging/control >"$tree/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$tree" "$scratch/out" >/dev/null
}

make_tarball() {
  local name
  name=tpu-run-$version-linux-$(uname -m)
  stage "$scratch/$name"
  tar -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
    -czf "$scratch/out/$name.tar.gz" "$name"
}

make_wheel
make_deb
make_tarball
cd "$scratch/out"
packages=(*)
sha256sum "${packages[@]}" >SHA256SUMS
mv "${packages[@]}" SHA256SUMS "$out"
printf '%s\n' "${packages[@]/#/$out/}"
