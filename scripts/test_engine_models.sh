#!/bin/sh
# Builds vLLM's and SGLang's own models on a CPU, and compares their rotations with the plugins'.
# Arguments go to pytest.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/engines_env.sh"

# The engines register config classes and operators under the same names: one process for each.
status=0
for engine in ${ENGINES:-vllm sglang}; do
    export ROPECORE_TEST_ENGINE=$engine
    run_tests "$root/tests/engine_models" "$@" || status=$?
done
exit $status
