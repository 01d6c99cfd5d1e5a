"""ModernVBERT, and the retriever that is built on it."""

from ropecore import Names, Wrapper

modernvbert = Wrapper(language_model="modernbert")
colmodernvbert = Wrapper(language_model="modernvbert", keys=["vlm_config"])

NAMES = [
    Names(
        modernvbert,
        "modernvbert ModernVBertForMaskedLM ModernVBertForSequenceClassification",
        "ModernVBertForTokenClassification ModernVBertModel",
        verified="run",
    ),
    Names(colmodernvbert, "colmodernvbert ColModernVBertForRetrieval", verified="run"),
]
