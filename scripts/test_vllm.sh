#!/bin/sh
# Runs tests/hosts/vllm against the real vLLM package, on a CPU, without starting an engine.
# Arguments go to pytest.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/engines_env.sh"

run_tests "$root/tests/hosts/vllm" "$@"
