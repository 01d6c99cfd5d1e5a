import inspect

from transformers.models.qwen2 import modeling_qwen2

from ropecore.integrations.transformers import dispatchers


def test_a_diverted_function_keeps_its_signature():
    def holder(): ...

    dispatchers.hold(holder, [f"{modeling_qwen2.__name__}:apply_rotary_pos_emb"])
    try:
        function = modeling_qwen2.apply_rotary_pos_emb
        names = list(inspect.signature(getattr(function, "forward", function)).parameters)
    finally:
        dispatchers.release(holder)
    assert names[:4] == ["q", "k", "cos", "sin"]
