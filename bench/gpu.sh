#!/usr/bin/env bash
# Prints one report on every real GPU here: the self-test, then the speed of a random model.
# Usage: gpu.sh [BUILD_FOLDER [SHAPE]]. It needs only the two programs, and 5 GB of temporary space.
set -euo pipefail
build=${1:-$(dirname "$0")/../build/release}
shape=${2:-llama-3.1-8b}

listing=$("$build/infer" devices)
echo "$listing"
mapfile -t devices < <(awk '$1 ~ /:[0-9]+$/ && !/; software;/ { print $1 }' <<<"$listing")
((${#devices[@]} > 0)) || { echo "error: there is no GPU to measure" >&2; exit 1; }

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
PATH=$build/bench:$build random_model "$shape" Q4_K_M "$folder/model.gguf"

share=$((480 / ${#devices[@]})) # seconds for each device, so that the report ends within ten minutes
command -v timeout >/dev/null || timeout() { "${@:2}"; } # macOS has none
status=0
for device in "${devices[@]}"; do
  echo
  timeout $((share / 2)) "$build/infer" selftest --device "$device" | grep -v "runs on the CPU" || status=1
  printf '\n%s in Q4_K_M on %s\n' "$shape" "$device"
  timeout $((share / 2)) "$build/infer" bench -m "$folder/model.gguf" --device "$device" -p 512 -n 128 -d 0,4096 -r 3 || status=1
done
exit "$status"
