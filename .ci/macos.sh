#!/usr/bin/env bash
# Builds and links the whole program for arm64 macOS, with zig and conda-forge's libraries. Nothing runs it.
# Usage: macos.sh PYTHON CACHE_FOLDER, where that Python has the package ziglang.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$2/macos
if [[ ! -e $prefix/include/protozero ]]; then
  CONDA_OVERRIDE_OSX=13 micromamba create -q -y -p "$prefix" --platform osx-arm64 -c conda-forge cli11 eigen fmt \
    libboost-headers libcurl libedit libiconv libjpeg-turbo libpng libutf8proc libwebp-base minizip nlohmann_json openssl \
    pcre2 spdlog xxhash zlib
  ln -s /usr/include/protozero "$prefix/include"
fi
mkdir -p build/macos
for tool in c++ ar ranlib; do
  printf '#!/bin/sh\nexec "%s" -m ziglang %s "$@"\n' "$1" $tool >build/macos/zig-$tool
  chmod +x build/macos/zig-$tool
done

# zig turns UBSan on by itself, which doubles the time.
cmake -S . -B build/macos -G Ninja -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_COMPILER="$PWD/build/macos/zig-c++" -DCMAKE_AR="$PWD/build/macos/zig-ar" \
  -DCMAKE_RANLIB="$PWD/build/macos/zig-ranlib" -DCMAKE_INSTALL_NAME_TOOL=/bin/true -DCMAKE_FIND_ROOT_PATH="$prefix" \
  -DCMAKE_PREFIX_PATH=/ -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY -DINFER_WARNINGS_AS_ERRORS=ON \
  -DCMAKE_CXX_FLAGS="-target aarch64-macos.13.0 -fno-sanitize=undefined -Wno-nullability-completeness" \
  -DCMAKE_CXX_FLAGS_DEBUG="-O0 -g0" >build/macos.log
cmake --build build/macos --target infer | { grep -v '^\[' || true; }
file build/macos/infer | grep 'Mach-O 64-bit arm64'
