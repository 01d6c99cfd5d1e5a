#!/bin/sh
# Runs benchmarks/engines.py for each engine on an x86-64 CPU. Arguments go to that script.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/engines_env.sh"

build_vllm_kernels
install_ropecore
export VLLM_TARGET_DEVICE=cpu TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES= GLOO_SOCKET_IFNAME=lo \
    VLLM_HOST_IP=127.0.0.1 SGLANG_HOST_IP=127.0.0.1 VLLM_CPU_OMP_THREADS_BIND=nobind \
    OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"
for engine in ${ENGINES:-vllm sglang}; do
    "$python" "$root/benchmarks/engines.py" "$engine" "$@"
done
