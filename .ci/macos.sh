#!/usr/bin/env bash
# Cross-compiles for arm64 macOS each unit of the program that the change touches.
# Usage: macos.sh PYTHON, where that Python has the package ziglang. The release preset must have been built.
set -euo pipefail
cd "$(dirname "$0")/.."

# The libraries' headers, without the host's C library beside them.
headers=build/macos/headers
host=/usr/include/$(g++ -print-multiarch)
mkdir -p $headers/host
ln -sfn /usr/include/{CLI,boost,eigen3/Eigen,fmt,minizip,nlohmann,openssl,protozero,spdlog,webp} "$host"/{curl,jconfig.h} $headers
ln -sfn /usr/include/{histedit,jerror,jmorecfg,jpeglib,pcre2,png,pngconf,pnglibconf,utf8proc,xxhash,zconf,zlib}.h $headers
ln -sfn "$host/openssl" $headers/host

# zig turns UBSan on by itself, which doubles the time.
compile=("$1" -m ziglang c++ -target aarch64-macos -std=c++20 -O0 -g0 -fno-sanitize=undefined -Wall -Wextra -Werror
  -Wno-missing-field-initializers -Wno-nullability-completeness -I. -Isrc -Iinclude -Ibuild/release/{src/hub,src/templates,tools/page}
  -isystem "$headers" -isystem "$headers/host" -DINFER_VERSION='"0"' -DINFER_EMULATE_AVX512=0 -DINFER_PLAIN_LOOPS
  -DINFER_ISA_HEADER='"kernels/cpu/isa/neon.h"' -DINFER_ISA=neon -DINFER_BASE_ISA=neon -DINFER_ISA_TABLE=neon_kernels
  -DBOOST_ASIO_HAS_STD_INVOKE_RESULT) # Debian's Boost does not detect this in a newer libc++
# The extensions are for x86 alone.
python3 -B .ci/units.py build/release | sed -n "s:^$PWD/::; /^kernels.cpu.extensions/d; /^\(build.release.\)\?\(src\|tools\|kernels\)/p" |
  parallel -q "${compile[@]}" -c {} -o 'build/macos/{#}.o'
