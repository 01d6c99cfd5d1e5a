#!/bin/sh
# Generates tokens in a whole vLLM engine on an x86-64 CPU, with and without ropecore. It adds what
# an engine lacks to the environment of vllm_env.sh. Arguments go to pytest.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/vllm_env.sh"

pip install --no-warn-conflicts --no-compile -r "$root/scripts/vllm-engine-requirements.txt"

package=$("$python" -c "import importlib.util as u; print(*u.find_spec('vllm').submodule_search_locations)")
if [ ! -e "$package/_C.abi3.so" ]; then
    # pip runs the source release's setup.py only to read its version.
    VLLM_TARGET_DEVICE=empty VLLM_VERSION_OVERRIDE=$vllm_version pip download --no-deps \
        --no-binary vllm --no-build-isolation -d "$work" "vllm==$vllm_version"
    tar -xf "$work/vllm-$vllm_version.tar.gz" -C "$work" "vllm-$vllm_version/csrc"
    "$root/scripts/build_vllm_cpu.sh" "$python" "$work/vllm-$vllm_version/csrc" "$package"
fi

export ROPECORE_TEST_VLLM_ENGINE=1 VLLM_TARGET_DEVICE=cpu TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES=
tests=$root/tests/hosts/vllm
run_tests "$tests/test_layers.py" "$tests/test_engine.py" "$@"
