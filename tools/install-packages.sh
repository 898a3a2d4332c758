#!/usr/bin/env bash
# Installs the Debian, Ubuntu or Homebrew packages that are missing, after naming them.
# Usage: install-packages.sh program|packages|tests|checks. Each level includes those before it.
set -euo pipefail

packages=(g++ cmake ninja-build ca-certificates libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev
  libpcre2-dev libutf8proc-dev libcurl4-openssl-dev libssl-dev libedit-dev libbsd-dev libmd-dev libncurses-dev libeigen3-dev
  libboost-dev libminizip-dev libprotozero-dev libpugixml-dev libxxhash-dev zlib1g-dev libjpeg-dev libpng-dev libwebp-dev
  glslc libvulkan-dev)
formulas=(cmake ninja cli11 fmt spdlog nlohmann-json pcre2 utf8proc openssl eigen boost minizip protozero pugixml xxhash
  jpeg-turbo libpng webp shaderc spirv-cross)
level=${1:-program}
[[ $level == program ]] || packages+=(python3-venv dpkg-dev file git)
if [[ $level == tests || $level == checks ]]; then
  packages+=(pkg-config libgtest-dev libgmock-dev libbenchmark-dev libvterm-dev parallel libboost-context-dev
    mesa-vulkan-drivers vulkan-validationlayers spirv-cross groff-base zsh fish chromium curl)
  formulas+=(pkgconf googletest google-benchmark libvterm parallel python groff fish)
fi
if [[ $level == checks ]]; then
  packages+=(ccache clang libclang-rt-dev clang-format clang-tidy-22 shellcheck)
  [[ $(uname -m) != x86_64 ]] || packages+=(g++-aarch64-linux-gnu qemu-user libsimde-dev wine wine64 debootstrap)
fi

missing=()
if [[ $(uname) == Darwin ]] && command -v brew >/dev/null; then
  for formula in "${formulas[@]}"; do
    brew list --versions "$formula" >/dev/null || missing+=("$formula")
  done
  ((${#missing[@]} > 0)) || exit 0
  echo "Installing with Homebrew: ${missing[*]}" >&2
  exec brew install "${missing[@]}" >&2
fi

if ! command -v apt-get >/dev/null; then
  echo "note: there is no apt-get or Homebrew, so nothing is installed. The build needs Debian's ${packages[*]}" >&2
  exit 0
fi

for package in "${packages[@]}"; do
  dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing with apt-get: ${missing[*]}" >&2
as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
  command -v sudo >/dev/null || { echo "error: that needs root, and there is no sudo; install them first" >&2; exit 1; }
  as_root=(sudo "${as_root[@]}")
fi
"${as_root[@]}" apt-get update -qq >&2
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
