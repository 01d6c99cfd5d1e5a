"""The table. Each name is a model type, and its values are those of transformers' config class."""

from .wrapper import Wrapper


def _sizes(
    hidden: int, heads: int, layers: int, max_position: int | None = None, **more: float
) -> dict[str, float]:
    sizes = {"hidden_size": hidden, "num_attention_heads": heads, "num_hidden_layers": layers}
    return {**sizes, **({"max_position_embeddings": max_position} if max_position else {}), **more}


def _stack(model_type: str, key: str, own_rope: bool = False, **others: Wrapper) -> Wrapper:
    return Wrapper(model_type, keys=[key], fixed=True, own_rope=own_rope, others=others)


apertus1p5 = Wrapper("apertus1p5_text", fixed=True)
aria = Wrapper("aria_text", fixed=True)
audioflamingo3 = Wrapper("qwen2")
aya_vision = Wrapper("cohere2")
cohere2_vision = Wrapper("cohere2")
cohere_asr_v2 = Wrapper("cohere_asr_v2_decoder", keys=["decoder_config"], fixed=True)
colmodernvbert = Wrapper("modernvbert", keys=["vlm_config"])
colpali = Wrapper("paligemma", keys=["vlm_config"])
deepseek_ocr2 = Wrapper("deepseek_ocr2_text", fixed=True)
deepseek_vl = Wrapper("llama")
deepseek_vl_hybrid = Wrapper("llama")
emu3 = Wrapper("emu3_text_model", fixed=True)
esmfold2 = Wrapper("esmc", keys=["esmc_config"])
exaone4_5 = Wrapper("exaone4", aliases=["exaone4_5_text"])
fast_vlm = Wrapper("qwen2", absent=_sizes(3584, 28, 28))
fun_asr_nano = Wrapper("qwen3", absent=_sizes(1024, 16, 28, 40960))
fuyu = Wrapper("persimmon")
gemma4_assistant = Wrapper("gemma4_text")
gemma4_unified_assistant = Wrapper("gemma4_unified_text")
glmasr = Wrapper("llama", defaults=_sizes(2048, 16, 28, 8192))
got_ocr2 = Wrapper("qwen2", absent=_sizes(1024, 16, 24, rope_theta=1e6))
granite4_vision = Wrapper("granite4_vision_text", fixed=True)
granite_docling = Wrapper("granite_docling_text", fixed=True)
granite_speech = Wrapper("granite")
granite_speech_plus = Wrapper("granite")
hyperclovax_vision_v2 = Wrapper("hyperclovax")
idefics2 = Wrapper("mistral", absent=_sizes(4096, 32, 32, 32768))
idefics3 = Wrapper("llama")
internvl = Wrapper("qwen2")
internvl_chat = Wrapper(None, keys=["llm_config"])  # from its remote code
janus = Wrapper("llama")
jev = Wrapper("qwen3_5_text")
kimi_k25 = Wrapper("deepseek_v3")
lfm2_vl = Wrapper("lfm2")
lfm3_vl = Wrapper("lfm3")
lighton_ocr = Wrapper("qwen3", absent=_sizes(1024, 16, 28, 40960, rope_theta=1e6))
llava = Wrapper("llama")
llava_next = Wrapper("llama")
llava_next_video = Wrapper("llama")
llava_onevision = Wrapper("qwen2")
llava_onevision1_5 = Wrapper("qwen3")
minicpm_ocr = Wrapper("qwen3_5_text")
minicpmv4_6 = Wrapper("qwen3_5_text")
minimax_m3_vl = Wrapper("minimax_m3_vl_text", fixed=True)
mistral3 = Wrapper("mistral", absent=_sizes(5120, 32, 40, head_dim=128, rope_theta=1e9))
mllama = Wrapper("mllama_text_model", fixed=True)
modernvbert = Wrapper("modernbert")
molmo3 = Wrapper("molmo3_text", fixed=True, own_rope=True)
moss_transcribe_diarize = Wrapper("qwen3", absent=_sizes(1024, 16, 28, 131072, rope_theta=1e6))
musicflamingo = Wrapper("qwen2", own_rope=True)
omniasr = Wrapper("llama", absent=_sizes(4096, 8, 12, 8192))
ovis2 = Wrapper("qwen2")
ovis2_5 = Wrapper("qwen3")
paligemma = Wrapper("gemma", absent=_sizes(2048, 8, 18))
pe_audio = Wrapper("modernbert", defaults=_sizes(1024, 16, 22))
pe_audio_video = Wrapper("modernbert", defaults=_sizes(1024, 16, 22))
pe_video = Wrapper("modernbert", defaults=_sizes(1024, 16, 22))
perception_lm = Wrapper("llama")
pp_chart2table = Wrapper("qwen2", absent=_sizes(1024, 16, 24, rope_theta=1e6))
qianfan_ocr = Wrapper("qwen3")
qwen2_audio = Wrapper("qwen2")
shieldgemma2 = Wrapper("gemma3_text")
smolvlm = Wrapper("llama")
ultravbert = Wrapper("ultrabert")
unlimited_ocr = Wrapper("unlimited_ocr_text", keys=["text_config", "language_config"], fixed=True)
vibevoice = Wrapper("qwen2")
vibevoice_asr = Wrapper("qwen2")
video_llama_3 = Wrapper("qwen2")
video_llava = Wrapper("llama")
vipllava = Wrapper("llama")
voxtral = Wrapper("llama", defaults=_sizes(3072, 32, 30, 131072, head_dim=128, rope_theta=1e8))
voxtral_realtime = Wrapper(
    "voxtral_realtime_text", defaults=_sizes(3072, 32, 26, head_dim=128, rope_theta=1e6)
)

# Models with several stacks of layers.
blt = _stack(
    "blt_global_transformer",
    "global_config",
    own_rope=True,
    encoder=_stack("blt_local_encoder", "encoder_config"),
    decoder=_stack("blt_local_decoder", "decoder_config"),
    patcher=_stack("blt_patcher", "patcher_config"),
)
dia = _stack("dia_decoder", "decoder_config", encoder=_stack("dia_encoder", "encoder_config"))
pi0 = pi05 = Wrapper(
    "paligemma", keys=["vlm_config"], others={"dit": Wrapper("gemma", keys=["dit_config"])}
)
t5gemma = _stack("t5_gemma_module", "decoder", encoder=_stack("t5_gemma_module", "encoder"))
t5gemma_encoder = _stack("t5_gemma_module", "encoder")
