#!/usr/bin/env bash
# Runs our parsers under libFuzzer for some seconds. Use it through ./dev fuzz, which installs clang.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake -S . -B build/fuzz -G Ninja -DTPU_RUN_FUZZ=ON -DCMAKE_BUILD_TYPE=None --log-level=WARNING \
  -DCMAKE_CXX_COMPILER="${CLANG:?}" >&2
ninja -C build/fuzz -j "$(nproc)" fuzz_parsers >&2
mkdir -p build/fuzz/corpus build/fuzz/tmp
cd build/fuzz
# One parser obeys orders to write and to delete, so all but this folder is read-only meanwhile.
# shellcheck disable=SC2016
exec unshare --user --map-root-user --mount --net sh -ec '
  mount --bind . .; mount -o remount,bind,ro /; cd "$PWD"; mount -t tmpfs none tmp
  TMPDIR=$PWD/tmp exec tests/fuzz/fuzz_parsers -max_total_time="$0" -timeout=10 -rss_limit_mb=1024 \
    corpus ../../tests/fuzz/seeds' "${1:-300}"
