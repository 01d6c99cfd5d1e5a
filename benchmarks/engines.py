"""An engine's time for one step, with and without ropecore.

    python benchmarks/engines.py vllm|sglang [--model FOLDER_OR_HUB_ID] [--rounds N]

It uses a GPU if torch sees one. `make bench-engines` sets up both engines for a CPU, and runs it.
Two engines stay up, one with ropecore, and take turns, so that both meet the same noise. The
weights are random. The default model has the layers of Qwen3-0.6B, and a small vocabulary.
"""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

import torch

ON_GPU = torch.cuda.is_available()
PREFILL, BATCH, DECODED = (4096, 64, 64) if ON_GPU else (256, 8, 4)
CONFIG = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28 if ON_GPU else 2,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 1024,
    "max_position_embeddings": 8192,
    "rope_theta": 1e6,
}
# A CPU without AVX-512 multiplies bfloat16 matrices so slowly that nothing else would show.
DTYPE = "bfloat16" if ON_GPU else "float32"


def start_vllm(model, work):
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_NO_USAGE_STATS="1")
    from vllm import LLM, SamplingParams

    on_cpu = {"kv_cache_memory_bytes": 2**27, "kernel_config": {"enable_jit_warmup": False}}
    llm = LLM(
        model=model,
        load_format="dummy",
        dtype=DTYPE,
        skip_tokenizer_init=True,
        max_model_len=2 * PREFILL,
        max_num_batched_tokens=2 * PREFILL,
        max_num_seqs=BATCH,
        enable_prefix_caching=False,
        **{"gpu_memory_utilization": 0.4} if ON_GPU else on_cpu,
    )

    def generate(prompts, count):
        sampling = SamplingParams(temperature=0, max_tokens=count, ignore_eos=True)
        llm.generate([{"prompt_token_ids": each} for each in prompts], sampling, use_tqdm=False)

    return generate, lambda: None


def start_sglang(model, work):
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = (work / str(os.getpid())).as_uri()
    from sglang import Engine

    on_cpu = {
        "device": "cpu",
        "attention_backend": "torch_native",
        "sampling_backend": "pytorch",
        "disable_overlap_schedule": True,
    }
    engine = Engine(
        model_path=model,
        load_format="dummy",
        dtype=DTYPE,
        skip_tokenizer_init=True,
        grammar_backend="none",
        disable_radix_cache=True,
        max_total_tokens=8 * PREFILL,
        max_running_requests=BATCH,
        host="127.0.0.1",
        log_level="info",
        **{} if ON_GPU else on_cpu,
    )

    def generate(prompts, count):
        sampling = {"temperature": 0, "max_new_tokens": count, "ignore_eos": True}
        engine.generate(input_ids=prompts, sampling_params=sampling)

    return generate, engine.shutdown


def serve(name, model, enabled, work, pipe):
    """One engine's process. It times a round each time that it is asked."""
    os.environ[f"ROPECORE_{name.upper()}_ROTARY"] = enabled
    with (work / f"{enabled}.log").open("w") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    generate, stop = {"vllm": start_vllm, "sglang": start_sglang}[name](model, work)

    def seconds(prompts, length, count):
        tokens = [random.choices(range(1000), k=length) for _ in range(prompts)]
        start = time.perf_counter()
        generate(tokens, count)
        return time.perf_counter() - start

    while pipe.recv():
        decode = (seconds(BATCH, 4, 1 + DECODED) - seconds(BATCH, 4, 1)) / DECODED
        pipe.send((seconds(1, PREFILL, 1), decode))
    stop()


def measure(name, model, rounds, work):
    """For the stock engine and for ours, each round's `(prefill, decode)`."""
    context, engines = multiprocessing.get_context("spawn"), []
    for enabled in "01":
        pipe, far_end = context.Pipe()
        process = context.Process(target=serve, args=(name, model, enabled, work, far_end))
        process.start()
        far_end.close()
        engines.append((process, pipe, []))
        if ON_GPU:  # Each measures the free memory as it starts, so the next one waits.
            pipe.send(True)
            pipe.recv()
    try:
        for index in range(rounds + 2):
            for _, pipe, times in engines[:: 1 if index % 2 else -1]:
                pipe.send(True)
                times.append(pipe.recv())
        for process, pipe, _ in engines:
            pipe.send(False)
            process.join()
    finally:
        for process, _, _ in engines:
            process.terminate()
    return [times[2:] for _, _, times in engines]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("engine", choices=["vllm", "sglang"])
    parser.add_argument("--model")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "config.json").write_text(json.dumps(CONFIG))
        try:
            stock, ours = measure(args.engine, args.model or folder, args.rounds, work)
        except (EOFError, ConnectionError):
            raise SystemExit("\n".join(p.read_text()[-3000:] for p in work.glob("*.log"))) from None
        log = (work / "1.log").read_text().splitlines()
    said = [line for line in log if "ropecore fuses" in line or "ropecore rotates" in line]
    if not said:
        raise SystemExit("The engine did not load ropecore. Is it installed beside the engine?")
    print(args.engine, torch.cuda.get_device_name() if ON_GPU else "CPU", DTYPE)
    print(said[0][said[0].rindex("] ") + 2 :])
    print("| Step | Without, ms | With, ms | Speed-up (quartiles) |\n|---|---|---|---|")
    for index, step in enumerate((f"Prefill of {PREFILL} tokens", f"Decode of {BATCH} requests")):
        before, after = ([each[index] for each in times] for times in (stock, ours))
        low, ratio, high = statistics.quantiles(a / b for a, b in zip(before, after, strict=True))
        times = " | ".join(f"{1e3 * statistics.median(each):.2f}" for each in (before, after))
        print(f"| {step} | {times} | {ratio:.2f}x ({low:.2f} to {high:.2f}) |")


if __name__ == "__main__":
    main()
