"""NVILA and NVILA-Lite."""

from ropecore import Names, Wrapper

nvila = Wrapper(language_model="qwen2", fixed=True)

NAMES = Names(
    nvila,
    "nvila nvila_lite NVILAForConditionalGeneration NVILALiteForConditionalGeneration",
    verified="run",
)
