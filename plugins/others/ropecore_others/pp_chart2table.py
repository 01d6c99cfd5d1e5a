"""PP-Chart2Table."""

from ropecore import Names, Wrapper

pp_chart2table = Wrapper(
    language_model="qwen2",
    absent={
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_hidden_layers": 24,
        "rope_theta": 1e6,
    },
)

NAMES = Names(pp_chart2table, "pp_chart2table", verified="run")
