#!/usr/bin/env bash
# Links to the libraries' headers, so that a build for another system finds them without this one's C library.
# Usage: link-headers.sh FOLDER
set -euo pipefail

machine=$(g++ -print-multiarch)
mkdir -p "$1/openssl"
ln -sfn /usr/include/{CLI,boost,eigen3/Eigen,fmt,minizip,nlohmann,protozero,spdlog,webp} /usr/include/"$machine"/{curl,jconfig.h} \
  /usr/include/{histedit,jerror,jmorecfg,jpeglib,pcre2,png,pngconf,pnglibconf,utf8proc,xxhash,zconf,zlib}.h \
  /usr/include/pugi{config,xml}.hpp "$1"
ln -sfn /usr/include/{,"$machine"/}openssl/* "$1/openssl"
