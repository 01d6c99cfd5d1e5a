"""EXAONE 4.5, with vision."""

from ropecore import Names, Wrapper

exaone4_5 = Wrapper(language_model="exaone4", aliases=["exaone4_5_text"])

NAMES = Names(
    exaone4_5, "exaone4_5 Exaone4_5_ForConditionalGeneration Exaone4_5_Model", verified="run"
)
