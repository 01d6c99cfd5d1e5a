#!/bin/sh
# Runs the kernel tests on conda-forge's CPU build of the torch that the engines pin, with
# micromamba. Arguments go to pytest in place of the default folders. The C extension is the one
# that .venv built, so this also shows that one binary serves another Python and another torch.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
env=${NEW_TORCH_ENV:-$root/.venv-new-torch}

if [ ! -e "$env/installed" ]; then
    [ -x "$env/bin/python" ] || micromamba create -q -y -p "$env" --override-channels \
        -c conda-forge python=3.13 "pytorch=2.14.1=cpu*" numpy pip
    "$env/bin/python" -m pip install -q "pluggy>=1.7" importlib-metadata lazy-loader pytest pytest-xdist hypothesis
    touch "$env/installed"
fi

cd "$root"
[ $# -gt 0 ] || set -- tests/core/kernels tests/core/ops 
export PYTHONPATH="$root" OMP_NUM_THREADS=1
"$env/bin/python" -c "import torch, ropecore._native; print('torch', torch.__version__)"
"$env/bin/python" -m pytest -q -n auto --maxprocesses 8 --dist loadfile "$@"
