#!/usr/bin/env bash
# From a fresh checkout to a first answer: installs what is missing, builds the program and fetches a small model.
# Usage: quickstart.sh [PROMPT]
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh program
options=(-DINFER_GPU=HERE)
while read -r option; do options+=("$option"); done < <(tools/gpu-tools.sh "$PWD/build/gpu-tools")
cmake --preset release "${options[@]}" >&2
cmake --build --preset release --target infer >&2
exec build/release/infer -m smollm2-360m -p "${1:-Why is the sea salty?}"
