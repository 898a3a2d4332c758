#!/usr/bin/env bash
# Fails if a library of kernels defines a symbol that does not bear its instruction set's name. The linker could pick such
# a symbol, compiled for a wide instruction set, in place of the copy that runs anywhere.
set -euo pipefail
for library in "$@"; do
  name=$(basename "$library" .a)
  name=${name#libinfer_kernels_}
  symbols=$(nm --extern-only --defined-only --demangle "$library" | awk 'NF >= 3 && !/DW.ref/')
  echo "$symbols"
  grep -q " infer::cpu::$name\(_kernels\|_product\|::code_book_product(.*)\)$" <<<"$symbols"
  if grep -Ev "^[0-9a-f]+ . infer::cpu::$name(_kernels$|_product$|::)" <<<"$symbols"; then exit 1; fi
done
