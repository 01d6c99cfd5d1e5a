"""The main job on three models: config -> positions -> rotated q and k.

For each, it prints the largest error against float64 and the speed beside transformers. Then
it times the whole step before attention: QK-norm, rotation and cache write.
"""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import ropecore

IMAGE, VIDEO = 151655, 151656
QWEN2 = {
    "model_type": "qwen2",
    "hidden_size": 3584,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "max_position_embeddings": 32768,
    "rope_theta": 1e6,
}
QWEN2_VL = QWEN2 | {
    "model_type": "qwen2_vl",
    "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
}
QWEN3 = {"model_type": "qwen3", "head_dim": 128, "rope_theta": 1e6}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
GLM = {"model_type": "glm", "num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128}


def in_float64(spec: ropecore.RotarySpec, ids: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """The same rotation, as a multiplication of complex numbers."""
    pair = torch.arange(len(spec.inv_freq))
    first, second = (pair, pair + len(pair)) if spec.pairing == "half" else (2 * pair, 2 * pair + 1)
    angles = ids[list(spec.axes)].T * torch.tensor(spec.inv_freq, dtype=torch.float64)
    out = x.double()
    turned = torch.complex(out[..., first], out[..., second]) * (1j * angles[:, None]).exp()
    out[..., first], out[..., second] = spec.scale * turned.real, spec.scale * turned.imag
    return out


def stock_rotation(config: dict[str, Any], ids: torch.Tensor, like: torch.Tensor) -> Callable:
    """transformers' rotation of `[T, H, D]` tensors, with its cos and sin computed beforehand."""
    from transformers import AutoConfig

    name = config["model_type"]
    code = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
    stock = AutoConfig.for_model(**config)
    rotary = getattr(code, type(stock).__name__.replace("Config", "RotaryEmbedding"))
    cos, sin = rotary(stock.get_text_config())(like, ids[:, None] if len(ids) > 1 else ids)
    return lambda *qk: code.apply_rotary_pos_emb(*(x.transpose(0, 1)[None] for x in qk), cos, sin)


def seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(15):
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return statistics.median(times)


def rotate(config: dict[str, Any], rope: ropecore.Rotary, ids: torch.Tensor) -> None:
    heads = config["num_attention_heads"], config["num_key_value_heads"]
    q, k = (torch.randn(ids.shape[1], count, rope.head_dim) for count in heads)
    print(f"  {rope}, {ropecore.kernels.backend_for(q)} kernel")

    exact = in_float64(rope.spec, ids, q)
    ours = (rope(ids, q, k)[0] - exact).abs().max()
    theirs = (stock_rotation(config, ids, q)(q, k)[0][0].transpose(0, 1) - exact).abs().max()
    print(f"  float32 error against float64: {ours:.1e} (transformers: {theirs:.1e})")

    q, k = q.bfloat16(), k.bfloat16()
    stock = stock_rotation(config, ids, q)
    slow, fast = seconds(lambda: stock(q, k)), seconds(lambda: rope.rotate_(ids, q, k))
    print(
        f"  {len(q)} tokens in bfloat16, in place, one thread: {fast * 1e6:.0f} us, "
        f"{slow / fast:.1f}x as fast as transformers\n"
    )


def fused_step(tokens: int) -> None:
    from transformers.models.qwen3.modeling_qwen3 import Qwen3RMSNorm

    rope, positions = ropecore.load(QWEN3).rotary(), torch.arange(tokens)
    q, k, v = torch.randn(tokens, 48, 128).bfloat16().split([32, 8, 8], 1)
    caches, slots = torch.zeros(2, 2, 8192, 8, 128, dtype=q.dtype), torch.randperm(8192)[:tokens]
    norm, rotation = Qwen3RMSNorm(128).bfloat16(), stock_rotation(QWEN3, positions[None], q)

    def in_steps() -> None:
        _, rotated = rotation(norm(q), norm(k))
        caches[0, 0, slots], caches[0, 1, slots] = rotated[0].transpose(0, 1), v

    weights = ropecore.QKNorm(norm.weight, norm.weight, eps=norm.variance_epsilon)
    write = ropecore.KVWrite(slots, caches[1, 0], v, caches[1, 1])

    def in_one_call() -> None:
        rope.rotate_(positions, q, k, norm=weights, write=write)

    slow = seconds(in_steps)
    in_one_call()
    difference = (caches[0] - caches[1]).abs().max()
    fast = seconds(in_one_call)
    print(
        f"  {tokens:4} tokens: {fast * 1e6:4.0f} us, {slow / fast:.0f}x as fast as transformers' "
        f"steps. The caches differ by {difference:.3f}, from its extra roundings."
    )


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)

    model = ropecore.load(QWEN2_VL)
    prompt = [1] * 8 + [IMAGE] * 384 + [1] * 4 + [VIDEO] * 576 + [1] * 52
    positions = model.positions(prompt, image_grid_thw=[[1, 32, 48]], video_grid_thw=[[4, 24, 24]])
    print("Qwen2-VL, with an image and a video")
    for modality, start, stop in positions.segments:
        first, last = (positions.ids[:, token].tolist() for token in (start, stop - 1))
        print(f"  {modality:5} tokens {start:3} to {stop - 1:4}: (t, h, w) {first} to {last}")
    rotate(QWEN2_VL, model.rotary(), positions.ids)

    config = QWEN2 | {"rope_scaling": YARN}
    model = ropecore.load(config)
    print(f"Qwen2 with YaRN, from position 100,000 of {model.context_length:,}")
    rotate(config, model.rotary(), model.positions([1] * 101_024).slice(100_000, 101_024))

    model = ropecore.load(GLM)
    print("GLM, which rotates adjacent pairs in half of each head")
    rotate(GLM, model.rotary(), model.positions([1] * 1024).ids)

    print("Qwen3's QK-norm, rotation and cache write in one call, in bfloat16 on one thread")
    for tokens in (1, 1024):
        fused_step(tokens)


if __name__ == "__main__":
    main()
