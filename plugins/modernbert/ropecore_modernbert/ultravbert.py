"""UltraVBERT."""

from ropecore import Names, Wrapper

ultravbert = Wrapper(language_model="ultrabert")

NAMES = [
    Names(
        ultravbert,
        "ultravbert UltraVBertForMaskedLM UltraVBertForSequenceClassification",
        "UltraVBertForTokenClassification UltraVBertModel",
        verified="run",
    ),
    Names(ultravbert, "ColUltraVBertForRetrieval", verified="run"),
]
