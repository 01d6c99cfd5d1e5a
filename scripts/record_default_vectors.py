"""Record the vectors of the plain text models, the wrappers and the first Qwen from transformers.

Every config has small heads and leaves its rope keys out, so the vectors pin the defaults.

Usage: python scripts/record_default_vectors.py
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from ropecore.plugin_system import resolver
from ropecore_tools.kit.transformers_rotary import Driver

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support import table_cases  # type: ignore[import-not-found]  # noqa: E402

Json = dict[str, Any]

POSITIONS = [3, 200]
SIZES = {"hidden_size": 64, "num_attention_heads": 4}
# Where transformers refuses those sizes, or they leave an odd rotated width.
OWN_SIZES: dict[str, Json] = {
    "bamba": SIZES | {"mamba_n_heads": 4},
    "granitemoehybrid": SIZES | {"mamba_n_heads": 4},
    "codegen": {"n_embd": 64, "n_head": 4, "rotary_dim": 8},
    "gptj": {"n_embd": 64, "n_head": 4, "rotary_dim": 8},
    "dbrx": {"d_model": 64, "n_heads": 4},
    "gradium_phonon_tts": {"head_dim": 16},
    "pocket_tts": {"head_dim": 16},
    "jetmoe": {"kv_channels": 16},
    "minimax_m3_vl_text": {"head_dim": 16, "rotary_dim": 8},
    "moonshine": {},
    "moonshine_streaming": {},
}
# Wrappers whose other parts must be as wide as the language model.
TIED_SIZES = {"fun_asr_nano", "granite_docling"}


def small(model_type: str) -> Json:
    config = {"model_type": model_type, **table_cases.NEEDS.get(model_type, {})}
    if model_type in OWN_SIZES:
        return config | OWN_SIZES[model_type]
    config_class = transformers.CONFIG_MAPPING[model_type]
    if isinstance(config.get("head_dim", getattr(config_class, "head_dim", None)), int):
        return config | {"head_dim": 16}
    has_kv_heads = hasattr(config_class, "num_key_value_heads")
    return config | SIZES | ({"num_key_value_heads": 4} if has_kv_heads else {})


def sample(name: str, config: Json, oracle_config: Json) -> Json:
    reference = Driver(oracle_config)
    positions = torch.tensor([POSITIONS])
    for index in range(len(reference.layers)):
        x = torch.linspace(-1, 1, reference.head_dim(index) or 2).expand(len(POSITIONS), -1)
        if (out := reference.rotate(index, positions, x)) is not None:
            rows = [[round(value, 6) for value in row] for row in out.tolist()]
            return {
                "name": name,
                "architecture": name,
                "oracle": f"transformers {transformers.__version__}",
                "config": config,
                "rotations": [{"layer": index, "positions": [POSITIONS], "out": rows}],
            }
    raise ValueError(f"no layer of {name} rotates")


def wrapper_sample(model_type: str) -> Json:
    config = section = table_cases.wrapper_variants(model_type)["empty"]
    while key := next((key for key in table_cases.SECTIONS if key in section), None):
        section = section[key]
    inner = section["model_type"]
    needs = table_cases.NEEDS.get(inner, {})
    if model_type not in TIED_SIZES and inner in (*table_cases.TEXT_MODELS, "qwen2"):
        section.update(small(inner))
    section.update(needs)
    return sample(model_type, config, table_cases.language_section(config))


def remote_samples() -> list[Json]:
    """Models with remote code, each through a model of transformers that has the same rule."""
    llama = small("llama") | {"rope_theta": 1e6}
    internlm = llama | {"model_type": "internlm2"}
    chat = {"model_type": "internvl_chat", "llm_config": internlm}
    encoder = small("t5_gemma_module")
    neox = small("gpt_neox") | {"rotary_pct": 0.5}
    qwen = {"model_type": "qwen", "kv_channels": 16, "rotary_pct": 0.5}
    # 201 tokens are 2 to 4 times 64, where the base grows by 7 ** (width / (width - 2)).
    stretched = sample(
        "qwen", qwen | {"seq_length": 64}, neox | {"rotary_emb_base": 1e4 * 7 ** (8 / 6)}
    )
    return [
        sample("internlm2", internlm, llama),
        sample("internvl_chat", chat, llama),
        sample("T5GemmaEncoderModel", {"encoder": encoder}, encoder),
        sample("qwen", qwen | {"seq_length": 256}, neox),
        stretched | {"name": "past the trained length"},
    ]


def vector_file(architecture: str) -> Path:
    """The file that is named after the module which serves `architecture`."""
    target = resolver.winners(architecture)[0].target.removeprefix("ropecore_bundled.")
    package, _, module = target.partition(":")[0].partition(".")
    folder = ROOT / "plugins" / package.removeprefix("ropecore_") / package / "vectors"
    return folder / f"{module or 'rotations'}.json"


def store(entry: Json) -> None:
    """Replace the sample of that name, or add it. The file's other samples stay."""
    path = vector_file(entry["architecture"])
    stored = json.loads(path.read_text("utf-8")) if path.exists() else {"format": 1, "samples": []}
    samples = {each["name"]: each for each in stored["samples"]}
    if samples.get(entry["name"]) != entry:
        samples[entry["name"]] = entry
        lines = ",\n".join(json.dumps(each, separators=(",", ":")) for each in samples.values())
        text = f'{{"format":{stored["format"]},"samples":[\n{lines}\n]}}\n'
        path.write_text(text, encoding="utf-8")
        print(f"{path.relative_to(ROOT)}: {entry['name']}")


def main() -> None:
    transformers.logging.set_verbosity_error()
    samples = remote_samples()
    samples += [sample(name, small(name), small(name)) for name in table_cases.TEXT_MODELS]
    samples += map(wrapper_sample, table_cases.WRAPPERS)
    for entry in samples:
        store(entry)


if __name__ == "__main__":
    main()
