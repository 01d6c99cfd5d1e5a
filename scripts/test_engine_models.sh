#!/bin/sh
# Builds vLLM's and SGLang's own models on a CPU, and compares their rotations with the plugins'.
# Arguments go to pytest. The engines get an environment of their own, .venv-engines. To use
# another that has both, name it in ENGINES_VENV: nothing is installed into it.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
venv=${ENGINES_VENV:-$root/.venv-engines}
pip="$venv/bin/pip install -q --disable-pip-version-check"

recipe=$(cd "$root/scripts" && cat test_engine_models.sh vllm-requirements.txt sglang-requirements.txt | cksum)
if [ -z "${ENGINES_VENV:-}" ] && [ "$(cat "$venv/installed" 2>/dev/null)" != "$recipe" ]; then
    "${PYTHON:-python3}" -m venv "$venv"
    $pip torch==2.13.0
    $pip --no-warn-conflicts -r "$root/scripts/vllm-requirements.txt" \
        -r "$root/scripts/sglang-requirements.txt"
    $pip --no-deps --no-compile vllm==0.35.0 sglang==1.0.1 xgrammar==0.2.9 \
        apache-tvm-ffi==0.1.11 compressed-tensors==0.20.1 torchvision==0.28.0
    echo "$recipe" >"$venv/installed"
fi

# Plugins are found by their entry points, so ropecore must be installed. Building a copy leaves
# the checkout's own build alone, and running from there keeps the checkout off sys.path.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
(cd "$root" && tar -c --exclude='*.so' --exclude='*.egg-info' --exclude=__pycache__ \
    pyproject.toml setup.py MANIFEST.in README.md ropecore ropecore_hosts ropecore_tools plugins) | tar -x -C "$work/source"
$pip --no-deps --target "$work/installed" "$work/source"
cd "$work"

export PYTHONPATH="$work/installed:$root/tests/hosts/vllm/site"
# The engines register config classes and operators under the same names: one process for each.
status=0
for engine in ${ENGINES:-vllm sglang}; do
    ROPECORE_TEST_ENGINE=$engine "$venv/bin/python" -m pytest -q \
        "$root/tests/engine_models" "$@" || status=$?
done
exit $status
