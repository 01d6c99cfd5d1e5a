"""Voxtral Realtime."""

from ropecore import Attention, Names, TextModel, Wrapper

voxtral_realtime_text = TextModel(
    hidden_size=4096, heads=32, layers=32, max_position=131072, attention=Attention()
)
voxtral_realtime = Wrapper(
    language_model="voxtral_realtime_text",
    defaults={
        "hidden_size": 3072,
        "num_attention_heads": 32,
        "num_hidden_layers": 26,
        "head_dim": 128,
        "rope_theta": 1e6,
    },
)

NAMES = [
    Names(voxtral_realtime_text, "voxtral_realtime_text VoxtralRealtimeTextModel", verified="run"),
    Names(
        voxtral_realtime,
        "voxtral_realtime VoxtralRealtimeForConditionalGeneration VoxtralRealtimeModel",
        verified="run",
    ),
]
