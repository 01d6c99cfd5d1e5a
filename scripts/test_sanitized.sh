#!/bin/sh
# Builds the C extension with AddressSanitizer and UBSan in a copy of the package, and runs the
# tests that reach C code on that copy. Needs gcc on Linux.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
python=$root/.venv/bin/python
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

cp -r "$root/ropecore" "$copy"
gcc -shared -fPIC -O1 -g -fopenmp -ffp-contract=off -DPy_LIMITED_API=0x030B0000 \
    -DROPECORE_SMALL_BUILD -fsanitize=address,undefined -fno-sanitize-recover=all \
    -I"$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
    "$copy"/ropecore/csrc/*.c -lm -o "$copy/ropecore/_native.abi3.so"

cd "$copy"
# Python is not built with the runtime, so it is preloaded, with the C++ one whose throw it wraps.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export LD_PRELOAD ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc
"$python" -c "import torch, ropecore._native as n; assert n.__file__.startswith('$copy'), n"
"$python" -m pytest -q --capture=sys -m "not slow" -k "not triton and not torch-" "$@" \
    "$root/tests/core/kernels" "$root/tests/core/positions/test_batches_and_spans.py" \
    "$root/tests/core/positions/test_builder_grids.py" "$root/tests/core/positions/test_packing_marks.py"
