#!/bin/sh
# Generates tokens in whole vLLM engines on an x86-64 CPU, with and without ropecore, and tests the
# compiler pass on real layers. Arguments go to pytest.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/engines_env.sh"

build_vllm_kernels
export ROPECORE_TEST_VLLM_ENGINE=1 VLLM_TARGET_DEVICE=cpu TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES=
tests=$root/tests/hosts/vllm
run_tests "$tests/test_engine.py" "$tests/test_fusion.py" "$tests/test_layers.py" "$@"
