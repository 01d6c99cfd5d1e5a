"""The first Molmo, whatever language model it was trained from."""

from ropecore import Attention, Config, Names, TextModel

STEP = Attention(
    norm="rms",
    eps=None,
    eps_key="layer_norm_eps",
    across_heads=True,
)


def _step(text: Config, layer: int) -> Attention | str:
    if text.get("clip_qkv") is not None:
        return "its own code applies clip_qkv, and vLLM does not."
    return STEP if text.flag("attention_layer_norm") else Attention()


molmo = TextModel(head_dim="derived", base="required", attention=_step)

NAMES = Names(molmo, "molmo MolmoForCausalLM", verified="run")
