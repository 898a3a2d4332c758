#!/usr/bin/env bash
# Packs a finished build as a wheel, which is tagged with the oldest glibc that it runs on. Usage: wheel.sh BUILD FOLDER
set -euo pipefail

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cmake --install "$1" --component program --strip --prefix "$work/prefix" >/dev/null
python3 -m venv "$work/python"
"$work/python/bin/pip" install --quiet --disable-pip-version-check auditwheel build patchelf
# shellcheck disable=SC2016 # it is scikit-build-core's variable
"$work/python/bin/python" -m build --wheel --quiet --outdir "$work" -Cwheel.cmake=false -Cwheel.platlib=true \
  -C"wheel.force-include.$work/prefix"='${SKBUILD_DATA_DIR}' "$(dirname "$0")/.."
PATH=$work/python/bin:$PATH auditwheel repair --wheel-dir "$2" "$work"/*.whl
