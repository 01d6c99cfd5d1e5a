"""Ming V3 ASR."""

from ropecore import Names, Wrapper

ming_v3_asr = Wrapper(
    language_model="BailingMoeV3ForCausalLM",
    fixed=True,
    defaults={
        "num_hidden_layers": 20,
        "layer_group_size": 5,
        "max_position_embeddings": 32768,
        "rope_theta": 6e5,
    },
)

NAMES = Names(ming_v3_asr, "ming_v3_asr MingV3ASRForConditionalGeneration", verified="run")
