#!/usr/bin/env bash
# Fuzzes each parser under ASan and UBSan, starting from the fixtures and from the inputs in tests/fuzz/found.
# Usage: run.sh [SECONDS [TARGET...]], after building the preset `sanitize`.
# Without SECONDS it is a short pass with a fixed seed. With them, what it learns is kept for the next run.
set -euo pipefail
cd "$(dirname "$0")/../.."

fuzzer=build/sanitize/tests/fuzzer
targets=("${@:2}")
((${#targets[@]} > 0)) || mapfile -t targets < <($fuzzer)
status=0
for target in "${targets[@]}"; do
  work=build/fuzz/$target
  if (($# > 0)); then
    corpus=$work/corpus length=(-max_total_time="$1")
  else
    corpus=$work/short length=(-seed=1 -runs=1500)
    rm -rf "$corpus"
  fi
  mkdir -p "$corpus" "$work/seeds"
  found=()
  [[ ! -d tests/fuzz/found/$target ]] || found=("tests/fuzz/found/$target")
  if INFER_FUZZ_TARGET=$target INFER_FUZZ_SEEDS=$work/seeds $fuzzer "${length[@]}" -timeout=60 -malloc_limit_mb=1000 \
    -artifact_prefix="$work/" "$corpus" "$work/seeds" "${found[@]}" 2>"$work/log"; then
    echo "$target: $(tail -n 1 "$work/log")"
  else
    echo "$target: failed"
    grep -v '^#[0-9]' "$work/log" | tail -n 60
    status=1
  fi
done
exit $status
