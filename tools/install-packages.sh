#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing, after naming them.
# Usage: install-packages.sh program|tests|checks. Each level includes those before it.
set -euo pipefail

packages=(g++ cmake ninja-build pkg-config ca-certificates libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev
  libpcre2-dev libutf8proc-dev libcurl4-openssl-dev libssl-dev libedit-dev libeigen3-dev
  libboost-dev libminizip-dev libprotozero-dev zlib1g-dev glslc libvulkan-dev)
level=${1:-program}
if [[ $level != program ]]; then
  packages+=(libgtest-dev libgmock-dev libbenchmark-dev libvterm-dev parallel libboost-context-dev
    mesa-vulkan-drivers vulkan-validationlayers spirv-cross python3-venv)
fi
if [[ $level == checks ]]; then
  packages+=(ccache clang-format clang-tidy git shellcheck)
  [[ $(uname -m) != x86_64 ]] || packages+=(g++-aarch64-linux-gnu qemu-user libsimde-dev)
fi

if ! command -v apt-get >/dev/null; then
  echo "note: this is not Debian or Ubuntu, so nothing is installed. The build needs: ${packages[*]}" >&2
  exit 0
fi

missing=()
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
