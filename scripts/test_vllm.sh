#!/bin/sh
# Runs tests/integrations/vllm against the real vLLM package, on a CPU. Arguments go to pytest.
# vLLM pins transformers and much else, so it gets an environment of its own, .venv-vllm.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv-vllm
pip="$venv/bin/pip install -q --disable-pip-version-check"

recipe=$(cat "$root/scripts/test_vllm.sh" "$root/scripts/vllm-requirements.txt" | cksum)
if [ "$(cat "$venv/installed" 2>/dev/null)" != "$recipe" ]; then
    "${PYTHON:-python3}" -m venv "$venv"
    $pip torch==2.13.0
    $pip --no-warn-conflicts -r "$root/scripts/vllm-requirements.txt"
    $pip --no-deps --no-compile vllm==0.35.0 xgrammar==0.2.9 apache-tvm-ffi==0.1.11 \
        compressed-tensors==0.20.1 torchvision==0.28.0
    echo "$recipe" >"$venv/installed"
fi

# vLLM finds ropecore by its entry point, so it must be installed. Building a copy leaves the
# checkout's own build alone, and running from there keeps the checkout off sys.path.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
(cd "$root" && tar -c --exclude='*.so' --exclude='*.egg-info' --exclude=__pycache__ \
    pyproject.toml setup.py MANIFEST.in README.md ropecore plugins) | tar -x -C "$work/source"
$pip --no-deps --force-reinstall "$work/source"
cd "$work"

export PYTHONPATH="$root/tests/integrations/vllm/site"
# The tests skip without vLLM. Here that would be a false pass.
"$venv/bin/python" -c "import importlib.metadata as m; print('vLLM', m.version('vllm'))"
"$venv/bin/pytest" -q "$root/tests/integrations/vllm" "$@"
