#!/usr/bin/env bash
# Makes what the Windows build needs, on Debian or Ubuntu: a cross compiler and static libraries. Usage: prepare.sh FOLDER
# The compiler is Clang with MinGW-w64, as zig ships them. The libraries are built from the system's source packages.
set -euo pipefail

version=$(cksum <"$0")
[[ $(cat "$1/version" 2>/dev/null) != "$version" ]] || exit 0
echo "Making the cross compiler and the libraries for Windows in $1" >&2
rm -rf "${1:?}"/{bin,include,lib,licences,sources}
mkdir -p "$1"/{bin,include/{minizip,webp},lib,licences,sources/lists/partial}
top=$(realpath "$1")

python3 -m venv "$top/python"
"$top/python/bin/pip" install --quiet --disable-pip-version-check ziglang==0.15.2
zig=$("$top/python/bin/python" -c 'import ziglang; print(ziglang.__path__[0])')
# CMake's packages name /usr/include, which has Linux's C library too. Those headers are linked to from the folder.
for tool in cc c++ ar ranlib rc; do
  [[ $tool == c* ]] && flags="-target x86_64-windows-gnu -g0 -fno-sanitize=undefined" || flags=
  cat >"$top/bin/$tool" <<END
#!/usr/bin/env bash
exec "$zig/zig" $tool $flags "\${@/%\/usr\/include/$top/include}"
END
  chmod +x "$top/bin/$tool"
done
ln -s /usr/include/{CLI,boost,eigen3/Eigen,fmt,nlohmann,protozero,spdlog,vk_video,vulkan} "$top/include"
cp "$zig/lib/libc/mingw/COPYING" "$top/licences/mingw-w64"
cp "$zig/lib/libcxx/LICENSE.TXT" "$top/licences/libc++"

cd "$top/sources"
# shellcheck disable=SC2016 # these are apt's variables
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Identifier: Packages' |
  grep -E '/(debian|ubuntu)(-security)?/ ' | sort -u >sources.list
apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$PWD/lists"
  -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
"${apt[@]}" source curl libjpeg-turbo libpng1.6 libwebp pcre2 pugixml utf8proc xxhash zlib >unpacked.log 2>&1
cp curl-*/COPYING "$top/licences/curl"

# Usage: archive NAME FLAGS SOURCE... It takes a fraction of the time of a library's own build, which probes the system.
archive() {
  printf '%s\n' "${@:3}" | xargs -P "$(nproc)" -I{} sh -c "'$top/bin/cc' -O2 -w -I'$top/include' $2 -c {} -o {}.o"
  local sources=("${@:3}")
  "$top/bin/ar" rcs "$top/lib/lib$1.a" "${sources[@]/%/.o}"
}

cd "$top"/sources/zlib-*/
cp zconf.h zlib.h "$top/include"
cp contrib/minizip/{ioapi,unzip}.h "$top/include/minizip"
archive z "" adler32.c compress.c crc32.c deflate.c inf*.c trees.c zutil.c
archive minizip "" contrib/minizip/{ioapi,unzip}.c

cd "$top"/sources/libpng1.6-*/
cp scripts/pnglibconf.h.prebuilt pnglibconf.h
cp png.h pngconf.h pnglibconf.h "$top/include"
archive png "" png{,error,get,mem,pread,read,rio,rtran,rutil,set,trans,wio,write,wtran,wutil}.c

cd "$top"/sources/libwebp-*/
cp src/webp/*.h "$top/include/webp"
archive webp -I. src/{dec,dsp,utils}/*.c
archive webpdemux -I. src/demux/*.c

cd "$top"/sources/pcre2-*/src
cp config.h.generic config.h
cp pcre2.h.generic pcre2.h
cp pcre2_chartables.c.dist pcre2_chartables.c
cp pcre2.h "$top/include"
shopt -s extglob
archive pcre2-8 "-DHAVE_CONFIG_H -DPCRE2_CODE_UNIT_WIDTH=8 -DPCRE2_STATIC -DSUPPORT_JIT -DSUPPORT_UNICODE" \
  pcre2_!(dftables|fuzzsupport|jit_match|jit_misc|jit_test|printint|ucptables).c # programs, and parts of other files

cd "$top"/sources/pugixml-*/src
cp pugi*.hpp "$top/include"
archive pugixml "-lc++" pugixml.cpp

cd "$top"/sources/utf8proc-*/
cp utf8proc.h "$top/include"
archive utf8proc -DUTF8PROC_STATIC utf8proc.c

cd "$top"/sources/xxhash-*/
cp xxhash.h "$top/include"
archive xxhash "" xxhash.c

cd "$top"/sources/curl-*/ # with Windows's own TLS and certificates
cp -r include/curl "$top/include"
archive curl "-Ilib -DBUILDING_LIBCURL -DCURL_STATICLIB -DHTTP_ONLY -DENABLE_IPV6 -DUSE_SCHANNEL -DUSE_WINDOWS_SSPI" \
  lib/{,vauth/,vquic/,vtls/}*.c

cd "$top"/sources/libjpeg-turbo-*/
cmake -Wno-dev -S . -B built -G Ninja -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 -DCMAKE_C_COMPILER="$top/bin/cc" \
  -DCMAKE_AR="$top/bin/ar" -DCMAKE_RANLIB="$top/bin/ranlib" -DCMAKE_RC_COMPILER="$top/bin/rc" -DCMAKE_C_FLAGS=-w \
  -DCMAKE_INSTALL_PREFIX="$top" -DENABLE_SHARED=OFF -DWITH_SIMD=OFF -DWITH_TURBOJPEG=OFF >built.log
cmake --build built --target jpeg-static >>built.log
cp built/jconfig.h jerror.h jmorecfg.h jpeglib.h "$top/include"
cp built/libjpeg.a "$top/lib"

cd "$top"
rm -r sources
echo "$version" >version
