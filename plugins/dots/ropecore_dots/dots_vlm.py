"""dots.vlm1, whose config is a DeepSeek's with a `vision_config` added."""

from ropecore import Names, Wrapper

dots_vlm = Wrapper(
    language_model="deepseek_v3",
    fixed=True,
    defaults={"num_hidden_layers": 30, "max_position_embeddings": 2048},
)

NAMES = Names(dots_vlm, "dots_vlm DotsVLMForCausalLM", verified="run")
