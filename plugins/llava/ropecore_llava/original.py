"""LLaVA as it was released, and Yi-VL. The architecture names the language model."""

from dataclasses import dataclass

from ropecore import Config, Names, RopeLayout, hookimpl, nested_layout


@dataclass(frozen=True)
class Flat:
    language_model: str

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        """The language model's keys stand at the top. A `text_config` only sizes the projector."""
        for key, value in (text := config.section("text_config")).items():
            if ("rope" in key or "rotary" in key) and value not in (None, config.get(key)):
                text.refuse(key, "would be ignored: this model's keys stand at the top. Move it.")
        return nested_layout(config.with_values(model_type=self.language_model, text_config=None))


llava_llama, llava_mistral, llava_qwen = Flat("llama"), Flat("mistral"), Flat("qwen2")

NAMES = [
    Names(llava_llama, "LlavaLlamaForCausalLM LlavaVidForCausalLM YiVLForCausalLM", verified="run"),
    Names(llava_mistral, "LlavaMistralForCausalLM", verified="run"),
    Names(llava_qwen, "LlavaQwenForCausalLM", verified="run"),
]
