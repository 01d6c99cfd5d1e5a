#!/bin/sh
# Generates tokens in whole SGLang engines on a CPU, with and without ropecore, and tests its real
# layers. Arguments go to pytest.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/engines_env.sh"

export TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES=
run_tests "$root/tests/hosts/sglang" "$@"
