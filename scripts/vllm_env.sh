# Sourced by the scripts that test against vLLM, which pins transformers and much else and so gets
# an environment of its own, .venv-vllm. To use one that already has vLLM, name it in TEST_VLLM_VENV.
# It sets $python, $work (a temporary folder), and the functions `pip` and `run_tests`.
vllm_version=0.35.0
venv=${TEST_VLLM_VENV:-$root/.venv-vllm}
python=$venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pip() { "$python" -m pip -q --disable-pip-version-check "$@"; }

recipe=$(cat "$root/scripts/vllm_env.sh" "$root/scripts/vllm-requirements.txt" | cksum)
if [ -z "${TEST_VLLM_VENV:-}" ] && [ "$(cat "$venv/installed" 2>/dev/null)" != "$recipe" ]; then
    "${PYTHON:-python3}" -m venv "$venv"
    pip install torch==2.13.0
    pip install --no-warn-conflicts -r "$root/scripts/vllm-requirements.txt"
    pip install --no-deps --no-compile "vllm==$vllm_version" xgrammar==0.2.9 \
        apache-tvm-ffi==0.1.11 compressed-tensors==0.20.1 torchvision==0.28.0
    echo "$recipe" >"$venv/installed"
fi
# The tests skip without vLLM. Here that would be a false pass.
"$python" -c "import importlib.metadata as m; print('vLLM', m.version('vllm'))"

# vLLM finds ropecore by its entry point, so it must be installed. Building a copy leaves the
# checkout's own build alone, and running from there keeps the checkout off sys.path.
run_tests() {
    mkdir "$work/source"
    (cd "$root" && tar -c --exclude='*.so' --exclude='*.egg-info' --exclude=__pycache__ \
        pyproject.toml setup.py MANIFEST.in README.md ropecore ropecore_hosts ropecore_tools plugins) | tar -x -C "$work/source"
    pip install --no-deps --target "$work/installed" "$work/source"
    cd "$work"
    PYTHONPATH="$work/installed:$root/tests/hosts/vllm/site" "$python" -m pytest -q "$@"
}
