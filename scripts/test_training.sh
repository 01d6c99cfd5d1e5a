#!/bin/sh
# Trains patched models with the real Trainer, PEFT, TRL, Liger and `kernels`, on a CPU.
set -eu
cd "$(dirname "$0")/.."
python=.venv/bin/python
tests=tests/hosts/transformers/training
packages=$PWD/.venv-training

# Into folders of their own, and with nothing that could bring another torch.
[ -d "$packages/liger" ] ||
    $python -m pip install -q --no-deps --target "$packages/liger" liger-kernel==0.8.7
[ -d "$packages/trl" ] ||
    $python -m pip install -q --no-deps --target "$packages/trl" trl==1.21.0 datasets==5.2.0 \
        pyarrow pandas python-dateutil six dill multiprocess xxhash
[ -d "$packages/old" ] ||
    $python -m pip install -q --target "$packages/old" transformers==5.16.1 "kernels==0.16.*"

export TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES= HF_HUB_OFFLINE=1
PYTHONPATH=$packages/liger $python -m pytest -q $tests/with_trainer.py $tests/with_liger.py "$@"
PYTHONPATH=$packages/trl $python -m pytest -q $tests/with_trl.py "$@"

# The older huggingface_hub lacks the pytest plugin that the newer one declares.
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$packages/old \
    $python -m pytest -q $tests/with_kernels.py "$@"
