#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh tests
if ! cmp -s tests/serve/requirements.txt build/python/requirements.txt; then
  python3 -m venv --clear build/python
  build/python/bin/pip install --quiet -r tests/serve/requirements.txt
  cp tests/serve/requirements.txt build/python
fi
cmake --preset release -DINFER_TESTS=ON -DINFER_BENCHMARKS=ON
cmake --build --preset release
ctest --preset release --parallel 2 "$@"

# ctest shows nothing of a suite that passed, so say which of its tests were skipped, and why.
sed -n '/: Skipped$/,/^\[  SKIPPED \]/{/: Skipped$/d;/^$/d;p}' build/release/Testing/Temporary/LastTest.log
