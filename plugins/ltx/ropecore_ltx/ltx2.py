"""LTX-2, and SANA-WM's refiner: as LTX-Video, but at each patch's centre, and with audio.

"video" and "audio" serve the self-attentions. Between the two, the video's tokens use "video_cross"
and the audio's "audio_cross", which rotate by time alone.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ropecore import (
    AttentionSpec,
    AxialBuilder,
    AxialInputs,
    Config,
    Names,
    Positions,
    RopeLayout,
    RotarySpec,
    hookimpl,
)

from .common import row_spec, row_step, row_width

NAMES = Names(
    __name__, "LTX2VideoTransformer3DModel", "SanaWMLTX2RefinerTransformer3DModel", verified="run"
)


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    config.ignore("rope_double_precision")  # Our frequencies are always float64.
    kind = config.string("rope_type", default="interleaved")
    if kind not in ("interleaved", "split"):
        raise config.error("rope_type", f"is {kind!r}; it must be 'interleaved' or 'split'.")
    base = config.number("rope_theta", default=10_000)
    cross = config.integer("audio_cross_attention_dim", default=2048)

    def spec(width: int, axes: int, prefix: str) -> RotarySpec:
        heads = config.integer(f"{prefix}num_attention_heads", default=32)
        return row_spec(width, axes, base, heads if kind == "split" else None)

    specs = {
        "video": spec(row_width(config, 128), 3, ""),
        "audio": spec(row_width(config, 64, "audio_"), 1, "audio_"),
        "video_cross": spec(cross, 1, ""),
        "audio_cross": spec(cross, 1, "audio_"),
    }
    steps: dict[int | str | None, AttentionSpec | str] = {
        "video": row_step(1e-6, config, specs["video"]),
        "audio": row_step(1e-6, config, specs["audio"], "audio_"),
        **dict.fromkeys(("video_cross", "audio_cross"), "q and k rotate by different specs."),
    }
    return RopeLayout(specs, attention=steps)


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs, layer: str) -> Positions:
    spans = {
        "video": config.number("pos_embed_max_pos", default=20),
        "audio": config.number("audio_pos_embed_max_pos", default=20),
    }
    span = spans.get(layer, max(spans.values()))
    builder = AxialBuilder(inputs, axes=3 if layer == "video" else 1)
    if layer.startswith("audio"):
        latents = inputs.integer("start_frame", 0) + np.arange(inputs.integer("audio_length"))
        scale = config.integer("audio_scale_factor", default=4)
        hops = _centres(config, latents, "audio_patch_size_t", scale)
        rate = config.number("audio_sampling_rate", default=16_000)
        seconds = hops * config.number("audio_hop_length", default=160) / rate
        builder.place("audio", [2 * seconds / span - 1])
        return builder.build()

    scales = config.integers("vae_scale_factors", default=(8, 32, 32), minimum=1, count=3)
    grid = inputs.grid()
    t, h, w = grid.indices()
    frames = _centres(config, inputs.integer("start_frame", 0) + t, "patch_size_t", scales[0])
    shares = [frames / inputs.number("fps") / span]
    if layer == "video":
        patch = config.integer("patch_size", default=1)
        shares += [
            (index + 0.5) * patch * scale / config.number(key, default=2048)
            for index, scale, key in ((h, scales[1], "base_height"), (w, scales[2], "base_width"))
        ]
    builder.grid(grid, [2 * share - 1 for share in shares])
    return builder.build()


def _centres(config: Config, tokens: NDArray[Any], patch_key: str, scale: int) -> NDArray[Any]:
    """The middle of the frames that each token covers. A causal VAE's first latent covers fewer."""
    length = config.integer(patch_key, default=1) * scale
    shift = config.integer("causal_offset", default=1, minimum=0) - scale
    start, stop = (((tokens + edge) * float(length) + shift).clip(min=0) for edge in (0, 1))
    return np.asarray((start + stop) / 2)
