#!/usr/bin/env bash
# Builds and links the whole program for arm64 macOS, with zig. Nothing runs it.
# Usage: macos.sh PYTHON, where that Python has the package ziglang.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/build/macos/prefix
machine=$(g++ -print-multiarch)
packaging/link-headers.sh "$prefix/include"
mkdir -p "$prefix/lib"

# zig has the system's own libraries. For the others, Apple's kind of stub names what Debian's builds export.
stub() {
  printf -- '--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\ninstall-name: /usr/lib/lib%s.dylib\n' "$1"
  printf 'exports:\n  - targets: [ arm64-macos ]\n    symbols: [ %s ]\n...\n' "$(sed 's/^/_/' | paste -sd,)"
} >"$prefix/lib/lib$1.tbd"
for name in crypto curl edit jpeg minizip pcre2-8 png pugixml utf8proc webp webpdemux xxhash z; do
  nm -D --defined-only --format=just-symbols "/usr/lib/$machine/lib$name.so" | sed 's/@.*//; /\./d' | stub $name
done
printf '%s\n' iconv iconv_close iconv_open | stub iconv

# zig spells -march in its own way. CMake's packages name /usr/include, whose headers are in the prefix already.
for tool in c++ ar ranlib; do
  cat >build/macos/zig-$tool <<END
#!/usr/bin/env bash
set -- "\${@/#-march=*i8mm/-mcpu=apple_m1+i8mm}"
set -- "\${@/#-march=*/-mcpu=apple_m1}"
exec "$1" -m ziglang $tool "\${@/%\/usr\/include/$prefix/include}"
END
  chmod +x build/macos/zig-$tool
done

# zig turns UBSan on by itself, which doubles the time. Debian's Boost does not find invoke_result in a newer libc++.
cmake -S . -B build/macos -G Ninja -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_COMPILER="$PWD/build/macos/zig-c++" -DCMAKE_AR="$PWD/build/macos/zig-ar" \
  -DCMAKE_RANLIB="$PWD/build/macos/zig-ranlib" -DCMAKE_INSTALL_NAME_TOOL=/bin/true -DCMAKE_FIND_ROOT_PATH="$prefix" \
  -DCMAKE_PREFIX_PATH=/ -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY}=ONLY -DINFER_WARNINGS_AS_ERRORS=ON \
  -DCMAKE_CXX_FLAGS="-target aarch64-macos.13.0 -fno-sanitize=undefined -Wno-nullability-completeness \
    -DBOOST_ASIO_HAS_STD_INVOKE_RESULT" -DCMAKE_EXE_LINKER_FLAGS="-L$prefix/lib" -DCMAKE_LIBRARY_ARCHITECTURE="$machine" \
  -DCMAKE_CXX_FLAGS_DEBUG="-O0 -g0" >build/macos.log
cmake --build build/macos --target infer -- -k 0 | { grep -v '^\[' || true; }
file build/macos/infer | grep 'Mach-O 64-bit arm64'
