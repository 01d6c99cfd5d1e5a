"""LocateAnything."""

from ropecore import Names, Wrapper

locateanything = Wrapper(language_model="qwen2", fixed=True)

NAMES = Names(
    locateanything, "locateanything LocateAnythingForConditionalGeneration", verified="run"
)
