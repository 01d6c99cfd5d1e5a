"""A patched model's rotation, and the whole model, exported to ONNX and run at another length."""

import pytest
import torch
from support import tiny_models as tiny

from ropecore.integrations.transformers import patch

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids):
        return self.model(input_ids, use_cache=False).logits


@pytest.mark.slow
def test_a_patched_model_with_fused_norms_and_yarn():
    block = tiny.YARN | {"rope_theta": 1e4}
    stock = tiny.with_trained_norms(tiny.build("qwen3", num_hidden_layers=1, rope_parameters=block))
    model = patch(tiny.with_trained_norms(tiny.build("qwen3", num_hidden_layers=1)), tiny.YARN)
    tokens = tiny.batch(length=90)["input_ids"][:1]
    length = {1: torch.export.Dim.DYNAMIC}
    program = torch.onnx.export(Logits(model).eval(), (tokens[:, :7],), dynamic_shapes=[length])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    (logits,) = session.run(None, {"input_ids": tokens.numpy()})
    tiny.assert_close(torch.from_numpy(logits), stock(tokens).logits)
