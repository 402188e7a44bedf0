#!/usr/bin/env bash
# Runs every linter over all the code. Use it through ./dev lint, which installs them.
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t cpp < <(files '*.cpp' '*.hpp')
mapfile -t shell < <(files dev .ci/run '*.sh' '*.bash')

if [[ ${1-} == --fix ]]; then
  clang-format-16 -i "${cpp[@]}"
  .tools/lint/bin/ruff format --quiet
  .tools/lint/bin/ruff check --quiet --fix
  exit
fi

clang-format-16 --dry-run --Werror "${cpp[@]}"
shellcheck --external-sources "${shell[@]}"
.tools/lint/bin/ruff format --check --quiet
.tools/lint/bin/ruff check --quiet
.tools/lint/bin/mypy
scripts/layers.sh
scripts/tidy.sh
echo "lint: clean"
