"""DeepSeek V2 to V3.2, and the models that took over their latent attention."""

from ropecore import Names

from .latent import Indexer, Latent, TwoAttentionsPerBlock

deepseek_v2 = Latent(layers=32, max_position=2048)
deepseek_v3 = Latent(layers=61, max_position=4096, pairing=None)
deepseek_v32 = Latent(layers=61, max_position=163840, indexer=Indexer("half"))

axk1 = Latent(layers=61, max_position=32768, pairing=None)
axk2 = Latent(layers=48, max_position=131072, rope_head_dim=32, indexer=Indexer("half"))
glm4_moe_lite = Latent(layers=47, max_position=202752, pairing=None)
glm_moe_dsa = Latent(layers=78, max_position=202752, indexer=Indexer("adjacent"))
hy_v4 = Latent(layers=34, max_position=262144, indexer=Indexer("adjacent", rotates_last=True))
longcat_flash = TwoAttentionsPerBlock(
    layers=28, max_position=131072, defaults={"rope_theta": 10_000_000.0}
)
minicpm3 = Latent(layers=62, max_position=32768, rope_head_dim=32, pairing="half")
mistral4 = Latent(
    layers=36,
    max_position=1048576,
    pairing=None,
    defaults={
        "rope_parameters": {
            "rope_type": "yarn",
            "factor": 128.0,
            "original_max_position_embeddings": 8192,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
        }
    },
    unrelated_keys=("llama_4_scaling_beta",),  # It scales queries by position.
    whole_head=128,
)
sarvam_mla = Latent(layers=32, max_position=4096, pairing=None)
youtu = Latent(layers=32, max_position=131072, pairing=None)


NAMES = [
    Names(
        deepseek_v2,
        "deepseek_v2 DeepseekV2Model DeepseekV2ForCausalLM DeepseekV2ForSequenceClassification",
        verified="run",
    ),
    Names(
        deepseek_v3,
        "deepseek_v3 DeepseekV3Model DeepseekV3ForCausalLM DeepseekV3ForSequenceClassification",
        "DeepseekV3ForTokenClassification",
        verified="run",
    ),
    Names(deepseek_v3, "kimi_k2", verified="read"),
    Names(deepseek_v32, "deepseek_v32 DeepseekV32Model DeepseekV32ForCausalLM", verified="run"),
    Names(
        axk1,
        "axk1 AXK1Model AXK1ForCausalLM AXK1ForSequenceClassification AXK1ForTokenClassification",
        verified="run",
    ),
    Names(
        axk2,
        "axk2 AXK2Model AXK2ForCausalLM AXK2ForSequenceClassification AXK2ForTokenClassification",
        verified="run",
    ),
    Names(glm4_moe_lite, "glm4_moe_lite Glm4MoeLiteModel Glm4MoeLiteForCausalLM", verified="run"),
    Names(glm_moe_dsa, "glm_moe_dsa GlmMoeDsaModel GlmMoeDsaForCausalLM", verified="run"),
    Names(hy_v4, "hy_v4 HYV4Model HYV4ForCausalLM", verified="run"),
    Names(longcat_flash, "longcat_flash LongcatFlashModel LongcatFlashForCausalLM", verified="run"),
    Names(
        minicpm3,
        "minicpm3 MiniCPM3Model MiniCPM3ForCausalLM MiniCPM3ForSequenceClassification",
        verified="run",
    ),
    Names(
        mistral4,
        "mistral4 Mistral4Model Mistral4ForCausalLM Mistral4ForSequenceClassification",
        "Mistral4ForTokenClassification",
        verified="run",
    ),
    Names(sarvam_mla, "sarvam_mla SarvamMLAForCausalLM", verified="run"),
    Names(youtu, "youtu YoutuModel YoutuForCausalLM", verified="run"),
]
