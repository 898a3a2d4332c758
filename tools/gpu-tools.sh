#!/usr/bin/env bash
# Gets the compilers that this machine's GPU needs for its fastest kernels, and prints the CMake options that name them,
# one a line. Debian's are missing or too old, so they come from conda-forge. Without micromamba, it says what to install.
# Usage: gpu-tools.sh ABSOLUTE_FOLDER
set -euo pipefail
folder=$1

# Usage: fetch FILE ADVICE PACKAGE...
fetch() {
  [[ ! -e $folder/$1 ]] || return 0
  if command -v micromamba >/dev/null; then
    echo "Installing with micromamba, in $folder: ${*:3}" >&2
    micromamba create -q -y -p "$folder" -c conda-forge "${@:3}" >&2 && return 0
  fi
  echo "note: $2, or micromamba, and run this again" >&2
  return 1
}

if [[ $(nvidia-smi 2>/dev/null) =~ CUDA\ Version:\ ([0-9]+) ]]; then
  command -v nvcc "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" >/dev/null && exit 0
  # The program needs a driver of its toolkit's major version.
  if ((BASH_REMATCH[1] >= 13)); then version=13.0; else version=12.9; fi
  if fetch bin/nvcc "for this NVIDIA card's full speed, install NVIDIA's CUDA Toolkit $version" \
    "cuda-nvcc-impl=$version" "cuda-cudart-dev=$version"; then
    echo "-DNVCC=$folder/bin/nvcc"
  fi
elif compgen -G "${INFER_RENDER_NODES:-/dev/dri/renderD*}" >/dev/null; then
  shader=$'#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}'
  glslc -fshader-stage=compute -o /dev/null - <<<"$shader" 2>/dev/null && exit 0
  if fetch bin/glslc "for this GPU's full speed on prompts, install the Vulkan SDK" shaderc libvulkan-headers; then
    mkdir -p "$folder/headers" # apart from the prefix's other headers
    ln -sfn ../include/vulkan ../include/vk_video "$folder/headers"
    printf '%s\n' "-DGLSLC=$folder/bin/glslc" "-DVULKAN_HEADERS=$folder/headers"
  fi
fi
