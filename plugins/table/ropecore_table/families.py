"""The table. Each name is a model type, and its values are those of transformers' config class.

A row starts with the hidden size, the heads, the layers and the maximum position.
"""

from . import layouts, quirks
from .family import Family


def _llama3(factor: float, low: float, high: float, trained: int) -> dict[str, object]:
    return {
        "rope_type": "llama3",
        "factor": factor,
        "low_freq_factor": low,
        "high_freq_factor": high,
        "original_max_position_embeddings": trained,
    }


def _yarn(factor: float, trained: int) -> dict[str, object]:
    return {"rope_type": "yarn", "factor": factor, "original_max_position_embeddings": trained}


APERTUS = _llama3(8.0, 1.0, 4.0, 8192)
CWM = _llama3(16.0, 1.0, 4.0, 8192)
GPT_OSS = _yarn(32.0, 4096) | {"truncate": False}
HIGGS = _llama3(32.0, 0.125, 0.5, 1024) | {"rope_theta": 500_000.0}
MINISTRAL3 = _yarn(16.0, 16384) | {"rope_theta": 1e6, "mscale": 1.0, "mscale_all_dim": 1.0}
MOONSHINE_SIZES = {
    "num_attention_heads": "decoder_num_attention_heads",
    "num_hidden_layers": "decoder_num_hidden_layers",
}

apertus = Family(4096, 32, 32, 65536, base=12e6, scaling=APERTUS)
apertus1p5_text = Family(4096, 32, 32, 65536, base=12e6, scaling=APERTUS)
arcee = Family(2560, 32, 32, 4096)
aria_text = Family(4096, 32, 32, 2048)
bamba = Family(4096, 32, 32, 262144, fraction=0.5, prepare=quirks.bamba, layout=layouts.bamba)
bitnet = Family(2560, 20, 30, 2048, base=500_000.0)
blt_global_transformer = Family(
    2048, 16, 25, 4096, head_dim="derived", pairing="adjacent", base=500_000.0
)
blt_local_decoder = Family(
    1024, 16, 9, 24576, head_dim="derived", pairing="adjacent", base=500_000.0
)
blt_local_encoder = Family(
    1024, 16, 1, 24576, head_dim="derived", pairing="adjacent", base=500_000.0
)
blt_patcher = Family(768, 12, 14, 8192, head_dim="derived", pairing="adjacent")
chameleon = Family(4096, 32, 32, 4096, head_dim="derived")
codegen = Family(
    4096,
    16,
    28,
    2048,
    head_dim="derived",
    pairing="adjacent",
    rotary_dim=64,
    prepare=quirks.fixed_base,
)
cohere = Family(8192, 64, 40, 8192, pairing="adjacent", base=500_000.0)
cohere_asr_v2_decoder = Family(1024, 8, 8, 4096, head_dim=128, fraction=1.0)
csm = Family(2048, 32, 16, 2048, base=500_000.0)
csm_depth_decoder_model = Family(1024, 8, 4, 33, base=500_000.0)
cwm = Family(6144, 48, 64, 131072, head_dim=128, base=1e6, scaling=CWM)
dbrx = Family(
    2048,
    16,
    24,
    2048,
    head_dim="derived",
    spellings={"max_position_embeddings": "max_seq_len"},
    prepare=quirks.dbrx,
)
deepseek_ocr2_text = Family(4096, 32, 32, 2048, head_dim="derived")
dia_decoder = Family(2048, 16, 18, 3072, head_dim=128)
dia_encoder = Family(1024, 16, 12, 1024, head_dim=128)
diffllama = Family(2048, 32, 16, 2048)
doge = Family(1024, 8, 32, 2048)
dots1 = Family(4608, 32, 62, 2048)
emu3_text_model = Family(4096, 32, 32, 9216, base=1e6)
ernie4_5 = Family(1024, 16, 18, 131072, head_dim=128, pairing="adjacent", base=500_000.0)
ernie4_5_moe = Family(2560, 20, 28, 131072, pairing="adjacent", base=500_000.0)
esm = Family(
    768, 12, 12, 1026, head_dim="derived", prepare=quirks.unscaled, enabled=quirks.esm_rotates
)
esmc = Family(2560, 40, 80, 2048)
eurobert = Family(768, 12, 12, 8192)
evolla = Family(4096, 32, 32, 8192, base=500_000.0)
exaone = Family(4096, 32, 32, 4096, base=500_000.0)
falcon = Family(
    4544,
    71,
    32,
    2048,
    head_dim="derived",
    spellings={"hidden_size": "n_embed"},
    enabled=quirks.without_alibi,
)
falcon_h1 = Family(4096, 32, 32, 8192)
flex_olmo = Family(4096, 32, 32, 4096, base=500_000.0)
gemma = Family(3072, 16, 28, 8192, head_dim=256)
gemma2 = Family(2304, 8, 26, 8192, head_dim=256)
gpt_neox = Family(6144, 64, 44, 2048, head_dim="derived", fraction=0.25)
gpt_neox_japanese = Family(2560, 32, 32, 2048, head_dim="derived", fraction=1.0)
gpt_oss = Family(2880, 64, 36, 131072, head_dim=64, base=150_000.0, scaling=GPT_OSS)
gptj = Family(
    4096,
    16,
    28,
    2048,
    head_dim="derived",
    pairing="adjacent",
    rotary_dim=64,
    prepare=quirks.fixed_base,
)
gradium_phonon_tts = Family(768, 12, 6, 8192)
granite = Family(4096, 32, 32, 2048)
granite4_vision_text = Family(4096, 32, 32, 2048)
granite_docling_text = Family(1024, 16, 28, 32768)
granitemoe = Family(4096, 32, 32, 2048)
granitemoehybrid = Family(
    4096, 32, 32, 2048, enabled=quirks.granite_rotates, layout=layouts.granite
)
granitemoeshared = Family(4096, 32, 32, 2048)
gte = Family(768, 12, 12, 8192, base=160_000.0)
helium = Family(2560, 20, 24, 4096, head_dim=128, pairing="adjacent", base=100_000.0)
higgs_audio_v2 = Family(3072, 24, 28, 2048, head_dim=128, scaling=HIGGS)
hrm_text = Family(1536, 12, 16, 2048, head_dim=128, prepare=quirks.hrm)
hy_v3 = Family(4096, 64, 80, 131072, head_dim=128, base=11_158_840.0)
hyperclovax = Family(4096, 32, 32, 2048)
idefics = Family(4096, 32, 32, 2048, head_dim="derived")
internlm2 = Family(4096, 32, 32, 2048, head_dim="derived")  # from its remote code
internlm3 = Family(4096, 32, 48, 32768, head_dim=128)
iquestcoder = Family(5120, 40, 80, 131072, head_dim=128)
jais2 = Family(3328, 26, 32, 8192)
jetmoe = Family(2048, 32, 12, 4096, head_dim=128, spellings={"head_dim": "kv_channels"})
jina_embeddings_v3 = Family(1024, 16, 24, 8194, base=20_000.0)
kyutai_speech_to_text = Family(2048, 32, 48, 750)
lfm2 = Family(2560, 32, 32, 128000, base=1e6, layout=layouts.lfm2)
lfm2_moe = Family(2048, 32, 32, 128000, base=1e6, layout=layouts.lfm2)
llama = Family(4096, 32, 32, 2048)
minicpm5_moe = Family(2048, 32, 28, 524288, head_dim=128, base=5e6)
minimax = Family(4096, 32, 32, 131072, base=1e6, layout=layouts.minimax)
minimax_m2 = Family(
    3072, 48, 62, 196608, head_dim=128, base=5e6, fraction=1.0, prepare=quirks.minimax_m2
)
minimax_m3_vl_text = Family(
    6144, 64, 60, 524288, head_dim=128, base=5e6, fraction=1.0, layout=layouts.minimax_m3
)
ministral = Family(4096, 32, 32, 131072)
ministral3 = Family(
    4096, 32, 34, 262144, head_dim=128, scaling=MINISTRAL3, harmless=["llama_4_scaling_beta"]
)
mistral = Family(4096, 32, 32, 131072)
mixtral = Family(4096, 32, 32, 131072, base=1e6)
mllama_text_model = Family(
    4096, 32, 40, 131072, head_dim="derived", base=500_000.0, layout=layouts.mllama
)
molmo3_text = Family(2560, 32, 36, 16384, head_dim=128, base=5e6)
moonshine = Family(288, 8, 6, 512, pairing="adjacent", fraction=0.9, spellings=MOONSHINE_SIZES)
moonshine_streaming = Family(
    320, 8, 6, 4096, pairing="adjacent", fraction=1.0, scaling={"partial_rotary_factor": 0.8}
)
moshi = Family(4096, 32, 32, 3000)
muse_glimmer_assistant = Family(6656, 32, 5, 131072, head_dim=128, base=500_000.0)
nemotron = Family(6144, 48, 32, 4096, fraction=0.5)
nomic_bert = Family(768, 12, 12, 2048, base=1_000.0)
olmo = Family(4096, 32, 32, 2048)
olmo2 = Family(4096, 32, 32, 2048)
olmo_hybrid = Family(3840, 30, 32, 65536, enabled=quirks.base_is_not_null, layout=layouts.olmo)
olmoe = Family(2048, 16, 16, 4096)
openai_privacy_filter = Family(
    640, 14, 8, 131072, head_dim=64, pairing="adjacent", base=150_000.0, scaling=GPT_OSS
)
param2moe = Family(2048, 32, 21, 32768, head_dim=64, base=500_000.0, fraction=1.0)
persimmon = Family(4096, 64, 36, 16384, head_dim="derived", fraction=0.5)
phi = Family(2048, 32, 24, 2048, fraction=0.5)
pocket_tts = Family(1024, 16, 6, 8192)
qwen3 = Family(4096, 32, 32, 32768, head_dim=128)
qwen3_moe = Family(2048, 32, 24, 32768)
qwen3_next = Family(2048, 16, 48, 32768, head_dim=256, fraction=0.25, layout=layouts.qwen3_next)
recurrent_gemma = Family(2560, 10, 26, None, fraction=0.5, layout=layouts.recurrent_gemma)
sarvam_moe = Family(4096, 64, 19, 131072, head_dim=64, base=8e6, fraction=1.0)
seed_oss = Family(4096, 80, 64, 524288, head_dim=128)
solar_open = Family(4096, 64, 48, 131072, head_dim=128, base=1e6, fraction=1.0)
stablelm = Family(2560, 32, 32, 4096, head_dim="derived", fraction=0.25)
starcoder2 = Family(3072, 24, 30, 4096)
t5_gemma_module = Family(2304, 8, 26, 8192, head_dim=256)
unlimited_ocr_text = Family(1280, 10, 12, 32768, head_dim="derived")
vaultgemma = Family(2304, 8, 26, 8192, head_dim=256)
voxtral_realtime_text = Family(4096, 32, 32, 131072)
zamba2 = Family(
    2560,
    32,
    54,
    4096,
    spellings={"head_dim": "attention_head_dim"},
    prepare=quirks.zamba2,
    enabled=quirks.uses_mem_rope,
    layout=layouts.zamba2,
)
