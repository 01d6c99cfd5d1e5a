#!/bin/sh
# build_vllm_cpu.sh PYTHON CSRC PACKAGE: compiles the CPU kernels that a small dense model needs,
# from the csrc folder of vLLM's source release into its installed package. The wheel has none.
# This is for tests only: every other kernel aborts.
set -eu
python=$1 package=$3
cd "$2"
torch=$(dirname "$("$python" -c "import importlib.util as u; print(u.find_spec('torch').origin)")")
headers=$("$python" -c "import sysconfig; print(sysconfig.get_path('include'))")

"$python" cpu/generate_cpu_attn_dispatch.py
# Without these operators, vLLM multiplies matrices with torch and does not need oneDNN.
sed -i 's/"create_onednn_mm_handler(/"absent_onednn_mm_handler(/' cpu/torch_bindings.cpp
# Reading torch's headers is most of the work, so the small files do it together.
printf '#include "%s.cpp"\n' cpu_isa sampling_kernels activation layernorm pos_encoding >cpu/small.cpp
printf '%s\n' cpu_attn torch_bindings utils spec_decode_utils small |
    xargs -P "${JOBS:-2}" -I @ g++ -c cpu/@.cpp -o @.o -O1 -w -fPIC -std=gnu++20 -fopenmp \
        -mavx2 -mf16c -DVLLM_CPU_EXTENSION -DVLLM_NUMA_DISABLED -DTORCH_EXTENSION_NAME=_C -I . \
        -I "$torch/include" -I "$torch/include/torch/csrc/api/include" -I "$headers"

link() {
    g++ -shared -fopenmp ./*.o -o kernels.so -L "$torch/lib" -Wl,-rpath,"$torch/lib" \
        -lc10 -ltorch_cpu -ltorch
}
link
ldd -r kernels.so | awk '/^undefined symbol: _Z/ { print "void " $3 "(void) { __builtin_abort(); }" }' |
    sort -u | gcc -x c -c -fPIC -o absent.o -
link
# vLLM picks one of these names by the processor. AVX2 code runs on all three kinds.
for name in _C_AVX2 _C_AVX512 _C; do cp kernels.so "$package/$name.abi3.so"; done
