"""GOT-OCR 2."""

from ropecore import Names, Wrapper

got_ocr2 = Wrapper(
    language_model="qwen2",
    absent={
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_hidden_layers": 24,
        "rope_theta": 1e6,
    },
)

NAMES = Names(got_ocr2, "got_ocr2 GotOcr2ForConditionalGeneration GotOcr2Model", verified="run")
