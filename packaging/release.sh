#!/usr/bin/env bash
# Makes the release files of the last commit in build/dist, on x86-64 Debian 12. Usage: release.sh [URL]
# URL is the folder where they will be published, which the Homebrew formula names. $CMAKE_ARGS go to both builds.
set -euo pipefail
cd "$(dirname "$0")/.."

dist=$PWD/build/dist
url=${1:-file://$dist}
[[ -z $(git status --porcelain) ]] || { echo "error: the checkout has changes; commit them first" >&2 && exit 1; }
tools/install-packages.sh packages
read -ra options <<<"${CMAKE_ARGS:-}"

cmake --preset linux "${options[@]}"
cmake --build --preset linux
setting() { sed -n "s/^$1:[A-Z]*=//p" build/linux/CMakeCache.txt; }
cmake --preset windows "${options[@]}" -DINFER_CUDA_KERNELS="$PWD/build/linux/kernels/gpu/kernels.fatbin" \
  -DNVCC="$(setting NVCC)" -DGLSLC="$(setting GLSLC)" -DVULKAN_HEADERS="$(setting VULKAN_HEADERS)"
cmake --build --preset windows

rm -rf "$dist"
for build in linux windows; do cpack --config build/$build/CPackConfig.cmake -B "$dist"; done
rm -r "$dist/_CPack_Packages"
packaging/wheel.sh build/linux "$dist"

name=infer-$(setting CMAKE_PROJECT_VERSION)
git archive --prefix="$name/" --output="$dist/$name.tar.gz" HEAD
sum=$(sha256sum <"$dist/$name.tar.gz")
formula=$(<packaging/infer.rb.in)
formula=${formula/@HOMEPAGE@/"$url"}
formula=${formula/@URL@/"${url%/}/$name.tar.gz"}
echo "${formula/@SHA256@/${sum%% *}}" >"$dist/infer.rb"

cd "$dist"
sha256sum infer* | tee SHA256SUMS
