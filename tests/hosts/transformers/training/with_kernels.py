"""`use_kernels=True`, which transformers 5.16 applies again at each `.train()` and `.eval()`."""

import pytest
import transformers
from support import tiny_models as tiny

from ropecore.integrations.transformers import patch, unpatch


@pytest.mark.parametrize("patch_first", [True, False])
def test_use_kernels(patch_first, tmp_path, kernel_runs):
    stock, inputs = tiny.with_trained_norms(tiny.build("qwen3")), tiny.batch(side="right")
    stock.save_pretrained(tmp_path)
    expected = tiny.gradients(stock, inputs), tiny.logits(stock, inputs)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, use_kernels=not patch_first)
    patch(model)
    if patch_first:
        model.set_use_kernels(True)
    assert model.use_kernels
    kernel_runs.clear()
    for _ in range(2):
        tiny.assert_close((tiny.gradients(model, inputs), tiny.logits(model, inputs)), expected)
    assert kernel_runs().count(False) == 4 * tiny.LAYERS
    tiny.assert_close(tiny.logits(unpatch(model), inputs), expected[1])
