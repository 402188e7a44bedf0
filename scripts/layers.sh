#!/usr/bin/env bash
# Fails if a layer of the source includes one that is above it, or beside it.
set -euo pipefail
cd "$(dirname "$0")/.."

layers=(os config dossier workers launch starter bucket remote rehearse cloud report cli)
status=0
for folder in src/*/; do
  layer=$(basename "$folder")
  allowed=
  for lower in "${layers[@]}"; do
    allowed+="${allowed:+|}$lower"
    [[ $lower == "$layer" ]] && break
  done
  if grep -rn --include='*.[ch]pp' '#include "tpu_run/' "src/$layer" "include/tpu_run/$layer" |
    grep -Ev "#include \"tpu_run/($allowed)/"; then
    echo "error: $layer may include only $allowed" >&2
    status=1
  fi
done
exit $status
