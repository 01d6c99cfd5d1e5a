"""The table. Each name is a model type, and its values are those of transformers' config class.

A row starts with the hidden size, the heads, the layers and the maximum position.
"""

from ropecore import Names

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


NAMES = [
    Names(
        apertus,
        "apertus ApertusForCausalLM ApertusForTokenClassification ApertusModel",
        verified="run",
    ),
    Names(
        apertus1p5_text,
        "apertus1p5_text Apertus1p5TextForCausalLM Apertus1p5TextModel",
        verified="run",
    ),
    Names(
        arcee,
        "arcee ArceeForCausalLM ArceeForQuestionAnswering ArceeForSequenceClassification",
        "ArceeForTokenClassification ArceeModel",
        verified="run",
    ),
    Names(aria_text, "aria_text AriaTextForCausalLM AriaTextModel", verified="run"),
    Names(bamba, "bamba BambaForCausalLM BambaModel", verified="run"),
    Names(bitnet, "bitnet BitNetForCausalLM BitNetModel", verified="run"),
    Names(blt_global_transformer, "blt_global_transformer", verified="run"),
    Names(blt_local_decoder, "blt_local_decoder", verified="run"),
    Names(blt_local_encoder, "blt_local_encoder", verified="run"),
    Names(blt_patcher, "blt_patcher", verified="run"),
    Names(chameleon, "chameleon ChameleonForConditionalGeneration ChameleonModel", verified="run"),
    Names(codegen, "codegen CodeGenForCausalLM CodeGenModel", verified="run"),
    Names(cohere, "cohere CohereForCausalLM CohereModel", verified="run"),
    Names(cohere_asr_v2_decoder, "cohere_asr_v2_decoder", verified="run"),
    Names(csm, "csm CsmBackboneModel CsmForConditionalGeneration", verified="run"),
    Names(
        csm_depth_decoder_model,
        "csm_depth_decoder_model CsmDepthDecoderForCausalLM CsmDepthDecoderModel",
        verified="run",
    ),
    Names(cwm, "cwm CwmForCausalLM CwmModel", verified="run"),
    Names(dbrx, "dbrx DbrxForCausalLM DbrxModel", verified="run"),
    Names(deepseek_ocr2_text, "deepseek_ocr2_text DeepseekOcr2TextModel", verified="run"),
    Names(dia_decoder, "dia_decoder", verified="run"),
    Names(dia_encoder, "dia_encoder", verified="run"),
    Names(
        diffllama,
        "diffllama DiffLlamaForCausalLM DiffLlamaForQuestionAnswering",
        "DiffLlamaForSequenceClassification DiffLlamaForTokenClassification DiffLlamaModel",
        verified="run",
    ),
    Names(doge, "doge DogeForCausalLM DogeForSequenceClassification DogeModel", verified="run"),
    Names(dots1, "dots1 Dots1ForCausalLM Dots1Model", verified="run"),
    Names(emu3_text_model, "emu3_text_model Emu3ForCausalLM Emu3TextModel", verified="run"),
    Names(ernie4_5, "ernie4_5 Ernie4_5ForCausalLM Ernie4_5Model", verified="run"),
    Names(ernie4_5_moe, "ernie4_5_moe Ernie4_5_MoeForCausalLM Ernie4_5_MoeModel", verified="run"),
    Names(
        esm,
        "esm EsmForMaskedLM EsmForSequenceClassification EsmForTokenClassification EsmModel",
        verified="run",
    ),
    Names(
        esmc,
        "esmc EsmcForMaskedLM EsmcForSequenceClassification EsmcForTokenClassification EsmcModel",
        verified="run",
    ),
    Names(
        eurobert,
        "eurobert EuroBertForMaskedLM EuroBertForSequenceClassification",
        "EuroBertForTokenClassification EuroBertModel",
        verified="run",
    ),
    Names(evolla, "evolla EvollaForProteinText2Text EvollaModel", verified="run"),
    Names(exaone, "exaone ExaoneForCausalLM", verified="run"),
    Names(
        falcon,
        "falcon FalconForCausalLM FalconForQuestionAnswering FalconForSequenceClassification",
        "FalconForTokenClassification FalconModel",
        verified="run",
    ),
    Names(falcon_h1, "falcon_h1 FalconH1ForCausalLM FalconH1Model", verified="run"),
    Names(flex_olmo, "flex_olmo FlexOlmoForCausalLM FlexOlmoModel", verified="run"),
    Names(
        gemma,
        "gemma GemmaForCausalLM GemmaForSequenceClassification GemmaForTokenClassification",
        "GemmaModel",
        verified="run",
    ),
    Names(
        gemma2,
        "gemma2 Gemma2ForCausalLM Gemma2ForSequenceClassification Gemma2ForTokenClassification",
        "Gemma2Model",
        verified="run",
    ),
    Names(
        gpt_neox,
        "gpt_neox GPTNeoXForCausalLM GPTNeoXForQuestionAnswering GPTNeoXForSequenceClassification",
        "GPTNeoXForTokenClassification GPTNeoXModel",
        verified="run",
    ),
    Names(
        gpt_neox_japanese,
        "gpt_neox_japanese GPTNeoXJapaneseForCausalLM GPTNeoXJapaneseModel",
        verified="run",
    ),
    Names(
        gpt_oss,
        "gpt_oss GptOssForCausalLM GptOssForSequenceClassification GptOssForTokenClassification",
        "GptOssModel",
        verified="run",
    ),
    Names(
        gptj,
        "gptj GPTJForCausalLM GPTJForQuestionAnswering GPTJForSequenceClassification GPTJModel",
        verified="run",
    ),
    Names(
        gradium_phonon_tts,
        "gradium_phonon_tts GradiumPhononTTSForConditionalGeneration GradiumPhononTTSModel",
        verified="run",
    ),
    Names(granite, "granite GraniteForCausalLM GraniteModel", verified="run"),
    Names(granite4_vision_text, "granite4_vision_text Granite4VisionTextModel", verified="run"),
    Names(granite_docling_text, "granite_docling_text GraniteDoclingTextModel", verified="run"),
    Names(granitemoe, "granitemoe GraniteMoeForCausalLM GraniteMoeModel", verified="run"),
    Names(
        granitemoehybrid,
        "granitemoehybrid GraniteMoeHybridForCausalLM GraniteMoeHybridModel",
        verified="run",
    ),
    Names(
        granitemoeshared,
        "granitemoeshared GraniteMoeSharedForCausalLM GraniteMoeSharedModel",
        verified="run",
    ),
    Names(
        gte,
        "gte GteForMaskedLM GteForSequenceClassification GteForTokenClassification GteModel",
        verified="run",
    ),
    Names(
        helium,
        "helium HeliumForCausalLM HeliumForSequenceClassification HeliumForTokenClassification",
        "HeliumModel",
        verified="run",
    ),
    Names(
        higgs_audio_v2,
        "higgs_audio_v2 HiggsAudioV2ForConditionalGeneration HiggsAudioV2Model",
        verified="run",
    ),
    Names(hrm_text, "hrm_text HrmTextForCausalLM HrmTextModel", verified="run"),
    Names(hy_v3, "hy_v3 HYV3ForCausalLM HYV3Model", verified="run"),
    Names(hyperclovax, "hyperclovax HyperCLOVAXForCausalLM HyperCLOVAXModel", verified="run"),
    Names(idefics, "idefics IdeficsForVisionText2Text IdeficsModel", verified="run"),
    Names(
        internlm2,
        "internlm2 InternLM2Model InternLM2ForCausalLM InternLM2ForSequenceClassification",
        "InternLM2ForTokenClassification InternLM2ForQuestionAnswering InternLM2ForRewardModel",
        verified="read",
    ),
    Names(internlm3, "internlm3 InternLM3ForCausalLM", verified="run"),
    Names(iquestcoder, "iquestcoder IQuestCoderForCausalLM", verified="run"),
    Names(jais2, "jais2 Jais2ForCausalLM Jais2Model", verified="run"),
    Names(
        jetmoe,
        "jetmoe JetMoeForCausalLM JetMoeForSequenceClassification JetMoeModel",
        verified="run",
    ),
    Names(
        jina_embeddings_v3,
        "jina_embeddings_v3 JinaEmbeddingsV3ForMaskedLM JinaEmbeddingsV3ForQuestionAnswering",
        "JinaEmbeddingsV3ForSequenceClassification JinaEmbeddingsV3ForTokenClassification",
        "JinaEmbeddingsV3Model",
        verified="run",
    ),
    Names(
        kyutai_speech_to_text,
        "kyutai_speech_to_text KyutaiSpeechToTextForConditionalGeneration KyutaiSpeechToTextModel",
        verified="run",
    ),
    Names(lfm2, "lfm2 Lfm2ForCausalLM Lfm2Model", verified="run"),
    Names(lfm2_moe, "lfm2_moe Lfm2MoeForCausalLM Lfm2MoeModel", verified="run"),
    Names(
        llama,
        "llama LlamaForCausalLM LlamaForQuestionAnswering LlamaForSequenceClassification",
        "LlamaForTokenClassification LlamaModel LLaMAForCausalLM",
        verified="run",
    ),
    Names(minicpm5_moe, "minicpm5_moe MiniCPM5MoeForCausalLM MiniCPM5MoeModel", verified="run"),
    Names(
        minimax,
        "minimax MiniMaxForCausalLM MiniMaxForQuestionAnswering MiniMaxForSequenceClassification",
        "MiniMaxForTokenClassification MiniMaxModel",
        verified="run",
    ),
    Names(minimax_m2, "minimax_m2 MiniMaxM2ForCausalLM MiniMaxM2Model", verified="run"),
    Names(
        minimax_m3_vl_text,
        "minimax_m3_vl_text MiniMaxM3VLForCausalLM MiniMaxM3VLTextModel",
        verified="run",
    ),
    Names(
        ministral,
        "ministral MinistralForCausalLM MinistralForQuestionAnswering",
        "MinistralForSequenceClassification MinistralForTokenClassification MinistralModel",
        verified="run",
    ),
    Names(
        ministral3,
        "ministral3 Ministral3ForCausalLM Ministral3ForQuestionAnswering",
        "Ministral3ForSequenceClassification Ministral3ForTokenClassification Ministral3Model",
        verified="run",
    ),
    Names(
        mistral,
        "mistral MistralForCausalLM MistralForQuestionAnswering MistralForSequenceClassification",
        "MistralForTokenClassification MistralModel",
        verified="run",
    ),
    Names(
        mixtral,
        "mixtral MixtralForCausalLM MixtralForQuestionAnswering MixtralForSequenceClassification",
        "MixtralForTokenClassification MixtralModel",
        verified="run",
    ),
    Names(mllama_text_model, "mllama_text_model MllamaForCausalLM MllamaTextModel", verified="run"),
    Names(molmo3_text, "molmo3_text Molmo3TextModel", verified="run"),
    Names(moonshine, "moonshine MoonshineForConditionalGeneration MoonshineModel", verified="run"),
    Names(
        moonshine_streaming,
        "moonshine_streaming MoonshineStreamingForConditionalGeneration MoonshineStreamingModel",
        verified="run",
    ),
    Names(moshi, "moshi MoshiForCausalLM MoshiForConditionalGeneration MoshiModel", verified="run"),
    Names(
        muse_glimmer_assistant, "muse_glimmer_assistant MuseGlimmerAssistantModel", verified="run"
    ),
    Names(
        nemotron,
        "nemotron NemotronForCausalLM NemotronForQuestionAnswering",
        "NemotronForSequenceClassification NemotronForTokenClassification NemotronModel",
        verified="run",
    ),
    Names(
        nomic_bert,
        "nomic_bert NomicBertForMaskedLM NomicBertForSequenceClassification",
        "NomicBertForTokenClassification NomicBertModel",
        verified="run",
    ),
    Names(olmo, "olmo OlmoForCausalLM OlmoForSequenceClassification OlmoModel", verified="run"),
    Names(
        olmo2, "olmo2 Olmo2ForCausalLM Olmo2ForSequenceClassification Olmo2Model", verified="run"
    ),
    Names(olmo_hybrid, "olmo_hybrid OlmoHybridForCausalLM OlmoHybridModel", verified="run"),
    Names(olmoe, "olmoe OlmoeForCausalLM OlmoeModel", verified="run"),
    Names(
        openai_privacy_filter,
        "openai_privacy_filter OpenAIPrivacyFilterForTokenClassification OpenAIPrivacyFilterModel",
        verified="run",
    ),
    Names(param2moe, "param2moe Param2MoEForCausalLM", verified="run"),
    Names(
        persimmon,
        "persimmon PersimmonForCausalLM PersimmonForSequenceClassification",
        "PersimmonForTokenClassification PersimmonModel",
        verified="run",
    ),
    Names(
        phi,
        "phi PhiForCausalLM PhiForSequenceClassification PhiForTokenClassification PhiModel",
        verified="run",
    ),
    Names(
        pocket_tts, "pocket_tts PocketTTSForConditionalGeneration PocketTTSModel", verified="run"
    ),
    Names(
        qwen3,
        "qwen3 Qwen3ForCausalLM Qwen3ForQuestionAnswering Qwen3ForSequenceClassification",
        "Qwen3ForTokenClassification Qwen3Model",
        verified="run",
    ),
    Names(
        qwen3_moe,
        "qwen3_moe Qwen3MoeForCausalLM Qwen3MoeForQuestionAnswering",
        "Qwen3MoeForSequenceClassification Qwen3MoeForTokenClassification Qwen3MoeModel",
        verified="run",
    ),
    Names(
        qwen3_next,
        "qwen3_next Qwen3NextForCausalLM Qwen3NextForQuestionAnswering",
        "Qwen3NextForSequenceClassification Qwen3NextForTokenClassification Qwen3NextModel",
        verified="run",
    ),
    Names(
        recurrent_gemma,
        "recurrent_gemma RecurrentGemmaForCausalLM RecurrentGemmaModel",
        verified="run",
    ),
    Names(sarvam_moe, "sarvam_moe SarvamMoEForCausalLM", verified="run"),
    Names(
        seed_oss,
        "seed_oss SeedOssForCausalLM SeedOssForQuestionAnswering SeedOssForSequenceClassification",
        "SeedOssForTokenClassification SeedOssModel",
        verified="run",
    ),
    Names(solar_open, "solar_open SolarOpenForCausalLM SolarOpenModel", verified="run"),
    Names(
        stablelm,
        "stablelm StableLmForCausalLM StableLmForSequenceClassification",
        "StableLmForTokenClassification StableLmModel",
        verified="run",
    ),
    Names(
        starcoder2,
        "starcoder2 Starcoder2ForCausalLM Starcoder2ForSequenceClassification",
        "Starcoder2ForTokenClassification Starcoder2Model",
        verified="run",
    ),
    Names(t5_gemma_module, "t5_gemma_module", verified="run"),
    Names(unlimited_ocr_text, "unlimited_ocr_text UnlimitedOcrTextModel", verified="run"),
    Names(vaultgemma, "vaultgemma VaultGemmaForCausalLM VaultGemmaModel", verified="run"),
    Names(voxtral_realtime_text, "voxtral_realtime_text VoxtralRealtimeTextModel", verified="run"),
    Names(
        zamba2,
        "zamba2 Zamba2ForCausalLM Zamba2ForSequenceClassification Zamba2Model",
        verified="run",
    ),
]
