"""ColQwen2 is refused, because its config does not settle its positions."""

from ropecore import Names, Refusal

colqwen2 = Refusal(
    reason="its vlm_config is a model with M-RoPE, but transformers gives its images positions on "
    "one axis, so the config does not say which the weights expect. Load that section for M-RoPE."
)

NAMES = Names(colqwen2, "colqwen2 ColQwen2ForRetrieval")
