# Sourced by the scripts that run vLLM or SGLang. The engines pin transformers and much else, so
# they get an environment of their own, .venv-engines. To use one that has them, name it in
# ENGINES_VENV: no package is installed into it. This sets $python and $work (a temporary folder),
# and the functions `pip`, `build_vllm_kernels`, `install_ropecore` and `run_tests`.
vllm_version=0.36.0
sglang_version=1.0.1
given=${ENGINES_VENV:-}
venv=${given:-$root/.venv-engines}
python=$venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Without cached bytecode, each of an engine's processes takes half a minute to import.
unset PYTHONDONTWRITEBYTECODE

pip() { "$python" -m pip -q --disable-pip-version-check "$@"; }

recipe=$(cat "$root/scripts/engines_env.sh" "$root/scripts/engines-requirements.txt" | cksum)
if [ -z "$given" ] && [ "$(cat "$venv/installed" 2>/dev/null)" != "$recipe" ]; then
    "${PYTHON:-python3}" -m venv --clear "$venv"
    pip install --no-compile torch==2.13.0
    pip install --no-compile --no-warn-conflicts -r "$root/scripts/engines-requirements.txt"
    pip install --no-compile --no-deps "vllm==$vllm_version" "sglang==$sglang_version" \
        xgrammar==0.2.9 apache-tvm-ffi==0.1.11 compressed-tensors==0.20.1 torchvision==0.28.0
    echo "$recipe" >"$venv/installed"
fi
# The tests skip without the engines. Here that would be a false pass.
"$python" -c "import importlib.metadata as m; print(*(f'{n} {m.version(n)}' for n in ('vllm', 'sglang')))"

# PyPI's wheel has no CPU kernels. This needs x86-64 Linux and g++.
build_vllm_kernels() {
    package=$("$python" -c "import importlib.util as u; print(*u.find_spec('vllm').submodule_search_locations)")
    [ ! -e "$package/_C.abi3.so" ] || return 0
    # pip runs the source release's setup.py only to read its version.
    VLLM_TARGET_DEVICE=empty VLLM_VERSION_OVERRIDE=$vllm_version pip download --no-deps \
        --no-binary vllm --no-build-isolation -d "$work" "vllm==$vllm_version"
    tar -xf "$work/vllm-$vllm_version.tar.gz" -C "$work" "vllm-$vllm_version/csrc"
    "$root/scripts/build_vllm_cpu.sh" "$python" "$work/vllm-$vllm_version/csrc" "$package"
}

# The engines find ropecore by its entry points, so it must be installed. Building a copy leaves the
# checkout's own build alone, and running from there keeps the checkout off sys.path.
install_ropecore() {
    [ ! -e "$work/installed" ] || return 0
    mkdir "$work/source"
    (cd "$root" && tar -c --exclude='*.so' --exclude='*.egg-info' --exclude=__pycache__ \
        pyproject.toml setup.py MANIFEST.in README.md ropecore ropecore_hosts ropecore_tools plugins) |
        tar -x -C "$work/source"
    pip install --no-deps --target "$work/installed" "$work/source"
    cd "$work"
    export PYTHONPATH="$work/installed:$root/tests/hosts/vllm/site"
}

run_tests() {
    install_ropecore
    "$python" -m pytest -q "$@"
}
