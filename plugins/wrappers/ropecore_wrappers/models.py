"""The table. Each name is a model type, and its values are those of transformers' config class."""

from ropecore import Names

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


NAMES = [
    Names(
        apertus1p5, "apertus1p5 Apertus1p5ForConditionalGeneration Apertus1p5Model", verified="run"
    ),
    Names(aria, "aria AriaForConditionalGeneration AriaModel", verified="run"),
    Names(
        audioflamingo3,
        "audioflamingo3 AudioFlamingo3ForConditionalGeneration AudioFlamingo3Model",
        verified="run",
    ),
    Names(
        aya_vision, "aya_vision AyaVisionForConditionalGeneration AyaVisionModel", verified="run"
    ),
    Names(blt, "blt BltForCausalLM BltModel", verified="run"),
    Names(
        cohere2_vision,
        "cohere2_vision Cohere2VisionForConditionalGeneration Cohere2VisionModel",
        verified="run",
    ),
    Names(
        cohere_asr_v2,
        "cohere_asr_v2 CohereAsrV2ForConditionalGeneration CohereAsrV2Model",
        verified="run",
    ),
    Names(colmodernvbert, "colmodernvbert ColModernVBertForRetrieval", verified="run"),
    Names(colpali, "colpali ColPaliForRetrieval", verified="run"),
    Names(
        deepseek_ocr2,
        "deepseek_ocr2 DeepseekOcr2ForConditionalGeneration DeepseekOcr2Model",
        verified="run",
    ),
    Names(
        deepseek_vl,
        "deepseek_vl DeepseekVLForConditionalGeneration DeepseekVLModel",
        verified="run",
    ),
    Names(
        deepseek_vl_hybrid,
        "deepseek_vl_hybrid DeepseekVLHybridForConditionalGeneration DeepseekVLHybridModel",
        verified="run",
    ),
    Names(dia, "dia DiaForConditionalGeneration DiaModel", verified="run"),
    Names(emu3, "emu3 Emu3ForConditionalGeneration Emu3Model", verified="run"),
    Names(esmfold2, "esmfold2 EsmFold2Model", verified="run"),
    Names(
        exaone4_5, "exaone4_5 Exaone4_5_ForConditionalGeneration Exaone4_5_Model", verified="run"
    ),
    Names(fast_vlm, "fast_vlm FastVlmForConditionalGeneration FastVlmModel", verified="run"),
    Names(
        fun_asr_nano,
        "fun_asr_nano FunAsrNanoForConditionalGeneration FunAsrNanoModel",
        verified="run",
    ),
    Names(fuyu, "fuyu FuyuForCausalLM FuyuModel", verified="run"),
    Names(gemma4_assistant, "gemma4_assistant Gemma4AssistantForCausalLM", verified="run"),
    Names(
        gemma4_unified_assistant,
        "gemma4_unified_assistant Gemma4UnifiedAssistantForCausalLM",
        verified="run",
    ),
    Names(glmasr, "glmasr GlmAsrForConditionalGeneration GlmAsrModel", verified="run"),
    Names(got_ocr2, "got_ocr2 GotOcr2ForConditionalGeneration GotOcr2Model", verified="run"),
    Names(
        granite4_vision,
        "granite4_vision Granite4VisionForConditionalGeneration Granite4VisionModel",
        verified="run",
    ),
    Names(
        granite_docling,
        "granite_docling GraniteDoclingForConditionalGeneration GraniteDoclingModel",
        verified="run",
    ),
    Names(
        granite_speech,
        "granite_speech GraniteSpeechForConditionalGeneration GraniteSpeechModel",
        verified="run",
    ),
    Names(
        granite_speech_plus,
        "granite_speech_plus GraniteSpeechPlusForConditionalGeneration GraniteSpeechPlusModel",
        verified="run",
    ),
    Names(
        hyperclovax_vision_v2,
        "hyperclovax_vision_v2 HyperCLOVAXVisionV2ForConditionalGeneration",
        "HyperCLOVAXVisionV2Model",
        verified="run",
    ),
    Names(idefics2, "idefics2 Idefics2ForConditionalGeneration Idefics2Model", verified="run"),
    Names(idefics3, "idefics3 Idefics3ForConditionalGeneration Idefics3Model", verified="run"),
    Names(internvl, "internvl InternVLForConditionalGeneration InternVLModel", verified="run"),
    Names(internvl_chat, "internvl_chat InternVLChatModel", verified="read"),
    Names(janus, "janus JanusForConditionalGeneration JanusModel", verified="run"),
    Names(jev, "jev JevForDecision", verified="run"),
    Names(kimi_k25, "kimi_k25 Kimi_K25ForConditionalGeneration Kimi_K25Model", verified="run"),
    Names(lfm2_vl, "lfm2_vl Lfm2VlForConditionalGeneration Lfm2VlModel", verified="run"),
    Names(lfm3_vl, "lfm3_vl Lfm3VlForConditionalGeneration Lfm3VlModel", verified="run"),
    Names(
        lighton_ocr,
        "lighton_ocr LightOnOcrForConditionalGeneration LightOnOcrModel",
        verified="run",
    ),
    Names(llava, "llava LlavaForConditionalGeneration LlavaModel", verified="run"),
    Names(
        llava_next, "llava_next LlavaNextForConditionalGeneration LlavaNextModel", verified="run"
    ),
    Names(
        llava_next_video,
        "llava_next_video LlavaNextVideoForConditionalGeneration LlavaNextVideoModel",
        verified="run",
    ),
    Names(
        llava_onevision,
        "llava_onevision LlavaOnevisionForConditionalGeneration LlavaOnevisionModel",
        verified="run",
    ),
    Names(
        llava_onevision1_5,
        "llava_onevision1_5 LlavaOnevision15ForConditionalGeneration LlavaOnevision15Model",
        verified="run",
    ),
    Names(
        minicpm_ocr,
        "minicpm_ocr MiniCPMOcrForConditionalGeneration MiniCPMOcrModel",
        verified="run",
    ),
    Names(
        minicpmv4_6,
        "minicpmv4_6 MiniCPMV4_6ForConditionalGeneration MiniCPMV4_6Model",
        verified="run",
    ),
    Names(
        minimax_m3_vl,
        "minimax_m3_vl MiniMaxM3SparseForConditionalGeneration MiniMaxM3VLModel",
        verified="run",
    ),
    Names(mistral3, "mistral3 Mistral3ForConditionalGeneration Mistral3Model", verified="run"),
    Names(mllama, "mllama MllamaForConditionalGeneration MllamaModel", verified="run"),
    Names(
        modernvbert,
        "modernvbert ModernVBertForMaskedLM ModernVBertForSequenceClassification",
        "ModernVBertForTokenClassification ModernVBertModel",
        verified="run",
    ),
    Names(molmo3, "molmo3 Molmo3ForConditionalGeneration Molmo3Model", verified="run"),
    Names(
        moss_transcribe_diarize,
        "moss_transcribe_diarize MossTranscribeDiarizeForConditionalGeneration",
        "MossTranscribeDiarizeModel",
        verified="run",
    ),
    Names(
        musicflamingo,
        "musicflamingo MusicFlamingoForConditionalGeneration MusicFlamingoModel",
        verified="run",
    ),
    Names(omniasr, "omniasr OmniASRForConditionalGeneration OmniASRModel", verified="run"),
    Names(ovis2, "ovis2 Ovis2ForConditionalGeneration Ovis2Model", verified="run"),
    Names(ovis2_5, "ovis2_5 Ovis2_5ForConditionalGeneration Ovis2_5Model", verified="run"),
    Names(paligemma, "paligemma PaliGemmaForConditionalGeneration PaliGemmaModel", verified="run"),
    Names(pe_audio, "pe_audio PeAudioFrameLevelModel PeAudioModel", verified="run"),
    Names(pe_audio_video, "pe_audio_video PeAudioVideoModel", verified="run"),
    Names(pe_video, "pe_video PeVideoModel", verified="run"),
    Names(
        perception_lm,
        "perception_lm PerceptionLMForConditionalGeneration PerceptionLMModel",
        verified="run",
    ),
    Names(pi0, "pi0 PI0ForConditionalGeneration PI0Model", verified="run"),
    Names(pi05, "pi05 PI05ForConditionalGeneration PI05Model", verified="run"),
    Names(pp_chart2table, "pp_chart2table", verified="run"),
    Names(
        qianfan_ocr,
        "qianfan_ocr QianfanOCRForConditionalGeneration QianfanOCRModel",
        verified="run",
    ),
    Names(
        qwen2_audio,
        "qwen2_audio Qwen2AudioForConditionalGeneration Qwen2AudioModel",
        verified="run",
    ),
    Names(shieldgemma2, "shieldgemma2 ShieldGemma2ForImageClassification", verified="run"),
    Names(smolvlm, "smolvlm SmolVLMForConditionalGeneration SmolVLMModel", verified="run"),
    Names(
        t5gemma,
        "t5gemma T5GemmaForConditionalGeneration T5GemmaForSequenceClassification",
        "T5GemmaForTokenClassification T5GemmaModel",
        verified="run",
    ),
    Names(t5gemma_encoder, "T5GemmaEncoderModel", verified="run"),
    Names(
        ultravbert,
        "ultravbert UltraVBertForMaskedLM UltraVBertForSequenceClassification",
        "UltraVBertForTokenClassification UltraVBertModel",
        verified="run",
    ),
    Names(
        unlimited_ocr,
        "unlimited_ocr UnlimitedOcrForConditionalGeneration UnlimitedOcrModel",
        verified="run",
    ),
    Names(vibevoice, "vibevoice VibeVoiceForConditionalGeneration VibeVoiceModel", verified="run"),
    Names(
        vibevoice_asr,
        "vibevoice_asr VibeVoiceAsrForConditionalGeneration VibeVoiceAsrModel",
        verified="run",
    ),
    Names(
        video_llama_3,
        "video_llama_3 VideoLlama3ForConditionalGeneration VideoLlama3Model",
        verified="run",
    ),
    Names(
        video_llava,
        "video_llava VideoLlavaForConditionalGeneration VideoLlavaModel",
        verified="run",
    ),
    Names(vipllava, "vipllava VipLlavaForConditionalGeneration VipLlavaModel", verified="run"),
    Names(voxtral, "voxtral VoxtralForConditionalGeneration VoxtralModel", verified="run"),
    Names(
        voxtral_realtime,
        "voxtral_realtime VoxtralRealtimeForConditionalGeneration VoxtralRealtimeModel",
        verified="run",
    ),
]
