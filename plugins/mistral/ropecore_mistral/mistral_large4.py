"""Mistral Large 4 is refused, so that it is not taken for a relative."""

from ropecore import Names, Refusal

learned_frequencies = Refusal(
    reason="its frequencies are learned. Each is multiplied by exp(alpha), a weight that the "
    "config does not hold. Read alpha from the checkpoint, and build ropecore.Rotary("
    "ropecore.RotarySpec(head_dim=..., inv_freq=..., pairing='adjacent'))."
)

NAMES = Names(
    learned_frequencies,
    "mistral_large4 mistral_large_4 mistral_large4_text MistralLarge4TextModel MistralLarge4Model",
    "MistralLarge4ForCausalLM MistralLarge4ForConditionalGeneration",
)
