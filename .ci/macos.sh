#!/usr/bin/env bash
# Cross-compiles the GPU backend, with its Metal driver and its embedded kernels, for arm64 macOS.
# Usage: macos.sh PYTHON, where that Python has the package ziglang. The release preset must have been built.
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p build/macos/headers
ln -sfn /usr/include/fmt build/macos/headers # without the host's C library beside it
printf '%s\0' src/backend/gpu/*.cpp src/base/shared_library.cpp build/release/kernels/gpu/files.cpp |
  parallel -0 --halt now,fail=1 -q "$1" -m ziglang c++ -target aarch64-macos -std=c++20 -O0 -g0 \
    -Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-nullability-completeness -I. -Isrc -isystem build/macos/headers \
    -c {} -o 'build/macos/{/.}.o'
