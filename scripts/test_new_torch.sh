#!/bin/sh
# Runs the kernel tests on another release of torch, TORCH, and if it is set, of Triton, TRITON.
# Arguments go to pytest in place of the default folders. All else comes from .venv, so this also
# shows that one build of the C extension serves every torch.
set -eu
cd "$(dirname "$0")/.."
python=.venv/bin/python
torch=$PWD/.venv-torch-${TORCH:=2.16}
triton=$PWD/.venv-triton-${TRITON:=}

if [ ! -e "$torch/installed" ]; then
    $python scripts/install_cpu_torch.py "$TORCH" "$torch"
    touch "$torch/installed"
fi
if [ -n "$TRITON" ] && [ ! -e "$triton/installed" ]; then
    $python -m pip install -q --no-deps --no-compile --upgrade --target "$triton" "triton==$TRITON.*"
    touch "$triton/installed"
fi

[ $# -gt 0 ] || set -- -n auto --maxprocesses 8 --dist loadfile tests/core/kernels tests/core/ops
export PYTHONPATH="$torch${TRITON:+:$triton}" OMP_NUM_THREADS=1
$python -c "import torch, ropecore._native; print('torch', torch.__version__)"
$python -m pytest -q "$@"
