#!/usr/bin/env bash
# Gets what a build for older distributions needs: GCC with an old glibc, and the GPUs' compilers.
# They come from conda-forge. The libraries are this system's own archives, so that they have its security fixes.
# Usage: prepare.sh FOLDER GLIBC_VERSION
set -euo pipefail

version="$2 $(cksum <"$0")"
[[ $(cat "$1/version" 2>/dev/null) != "$version" ]] || exit 0
command -v micromamba >/dev/null || { echo "error: this build needs micromamba; install it first" >&2 && exit 1; }
echo "Installing the compilers for Linux in $1" >&2
packages=(gxx_impl_linux-64=12 "sysroot_linux-64=$2" shaderc libvulkan-headers)
command -v nvcc /usr/local/cuda/bin/nvcc >/dev/null || packages+=(cuda-nvcc-impl=13.0 cuda-cudart-dev)
rm -rf "${1:?}"/{conda,include,vulkan}
micromamba create -q -y -p "$1/conda" -c conda-forge "${packages[@]}" >&2
"$(dirname "$0")/../link-headers.sh" "$1/include"
mkdir "$1/vulkan" # apart from the other headers
ln -s ../conda/include/{vulkan,vk_video} "$1/vulkan"
echo "$version" >"$1/version"
