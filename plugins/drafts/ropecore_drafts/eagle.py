"""EAGLE and EAGLE-3 heads. vLLM makes most of these names by prefixing a checkpoint's own.

SGLang's EAGLE-3 drops a scaling from a config that has sections. vLLM keeps it, as is done here.
"""

from ropecore import Config, Names, RopeLayout, hookimpl

from .dense import DenseHead, with_norm, without_norm
from .head import Like, as_model, own_section, with_flagged_pairing


class Cohere:
    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """Its layers are Command R's. Unlike Cohere 2 MoE's, none rotates for being dense."""
        text = own_section(config)
        name = text.string("model_type", default=None)
        if name == "cohere2_moe":
            layout = as_model(text, name, mlp_layer_types=["sparse"])
        else:
            layout = as_model(text, "cohere" if name == "cohere" else "cohere2")
        return with_flagged_pairing(text, layout)


def _mistral(text: Config) -> str:
    """A `params.json` has adjacent pairs. vLLM permutes its weights, and SGLang sets a flag."""
    return "mistral_params" if "dim" in text else "mistral"


llama = DenseHead("llama", without_norm)
qwen2 = DenseHead("qwen2", without_norm)
qwen3 = DenseHead("qwen3", with_norm)
cohere = Cohere()
deepseek = Like("deepseek_v3", required=("num_hidden_layers", "qk_nope_head_dim"))
# The checkpoint has adjacent pairs. vLLM permutes its weights as it loads them.
llama4 = Like("llama4_text")
minicpm = Like("minicpm")
mistral = Like(_mistral)
mistral_large3 = Like("MistralLarge3ForCausalLM", required=["qk_nope_head_dim"])

NAMES = [
    Names(
        llama,
        "EagleLlamaForCausalLM LlamaForCausalLMEagle Eagle3LlamaForCausalLM LlamaForCausalLMEagle3",
        "Eagle3MiniMaxM2ForCausalLM Eagle3Qwen2_5vlForCausalLM Eagle3Qwen3vlForCausalLM",
        verified="run",
    ),
    Names(qwen2, "Qwen2ForCausalLMEagle", verified="run"),
    Names(qwen3, "Eagle3Qwen3ForCausalLM", verified="run"),
    Names(cohere, "EagleCohereForCausalLM", verified="run"),
    Names(
        deepseek,
        "EagleDeepSeekMTPModel Eagle3DeepseekV2ForCausalLM Eagle3DeepseekV3ForCausalLM",
        verified="run",
    ),
    Names(llama4, "EagleLlama4ForCausalLM", verified="run"),
    Names(minicpm, "EagleMiniCPMForCausalLM", verified="run"),
    Names(mistral, "EagleMistralForCausalLM MistralForCausalLMEagle", verified="run"),
    Names(
        mistral_large3,
        "EagleMistralLarge3ForCausalLM MistralLarge3ForCausalLMEagle",
        verified="run",
    ),
]
