"""π0 and π0.5. The layers are the PaliGemma's, and the action expert has the spec "dit"."""

from ropecore import Names, Wrapper

pi0 = Wrapper(
    language_model="paligemma",
    keys=["vlm_config"],
    others={"dit": Wrapper(language_model="gemma", keys=["dit_config"])},
)

NAMES = Names(
    pi0,
    "pi0 pi05 PI0ForConditionalGeneration PI0Model PI05ForConditionalGeneration PI05Model",
    verified="run",
)
