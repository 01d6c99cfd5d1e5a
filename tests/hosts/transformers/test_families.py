"""Patched beside stock, on small random models of the real classes."""

import pytest
import torch
from support import tiny_models as tiny

import ropecore
from ropecore.integrations.transformers import patch

every_model = pytest.mark.parametrize("name", [*tiny.TEXT, *tiny.VISION])


@every_model
def test_logits_and_greedy_generation(name, kernel_runs):
    model, inputs = tiny.build(name), tiny.batch(name)
    expected = tiny.logits(model, inputs), tiny.generate(model, inputs, tokens=3)
    patch(model)
    kernel_runs.clear()
    tiny.assert_close((tiny.logits(model, inputs), tiny.generate(model, inputs, 3)), expected)
    assert kernel_runs() == [False] * 4 * tiny.LAYERS


@pytest.mark.parametrize(
    ("name", "reentrant"),
    [
        *((name, None) for name in ("glm", "gemma3", "phi3-longrope", "deepseek-v3-yarn", "glm4v")),
        *((name, reentrant) for name in ("qwen3", "qwen3_vl") for reentrant in (False, True)),
    ],
)
def test_gradients(name, reentrant, kernel_runs):
    model, inputs = tiny.build(name), tiny.batch(name, side="right")
    if reentrant is not None:
        model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    expected = tiny.gradients(model, inputs)
    patch(model)
    kernel_runs.clear()
    tiny.assert_close(tiny.gradients(model, inputs), expected)
    assert kernel_runs().count(True) == tiny.LAYERS
    assert kernel_runs().count(False) == tiny.LAYERS * (1 if reentrant is None else 2)


@pytest.mark.parametrize("name", ["qwen2", "qwen2_vl"])
@pytest.mark.parametrize("options", [{"num_beams": 2}, {"cache_implementation": "static"}], ids=str)
def test_other_ways_to_generate(name, options):
    model, inputs = tiny.build(name), tiny.batch(name)
    expected = tiny.generate(model, inputs, **options)
    tiny.assert_close(tiny.generate(patch(model), inputs, **options), expected)


@pytest.mark.parametrize("name", ["glm", "deepseek-v3", "deepseek-v3-half"])
def test_a_stock_cache_serves_a_patched_model(name):
    model, tokens = tiny.build(name), tiny.batch()["input_ids"][:1]
    with torch.no_grad():
        expected = model(tokens).logits[:, 8:]
        output = model(tokens[:, :8], use_cache=True)
        cache = {key: value for key, value in output.items() if key != "logits"}
        tiny.assert_close(patch(model)(tokens[:, 8:], **cache).logits, expected)


@pytest.mark.parametrize("name", ["qwen2_5_vl", "glm4v-video"])
def test_positions_come_from_the_plugin(name, monkeypatch):
    model, inputs = patch(tiny.build(name)), tiny.batch(name)
    before = tiny.logits(model, inputs), tiny.generate(model, inputs)[1]
    batch_positions = ropecore.Model.batch_positions

    def flipped(*args, **kwargs):
        ids, deltas = batch_positions(*args, **kwargs)
        return ids.flip(0), deltas

    monkeypatch.setattr(ropecore.Model, "batch_positions", flipped)
    tiny.assert_differ(tiny.logits(model, inputs), before[0])
    tiny.assert_differ(tiny.generate(model, inputs)[1], before[1])


def test_video_time_is_the_same_on_every_release():
    model = patch(tiny.build("qwen2_5_vl"))
    input_ids = torch.tensor([[tiny.START, *[tiny.VIDEO] * 4, tiny.END, 5]])
    ids, deltas = model.model.get_rope_index(
        input_ids,
        2 * (input_ids == tiny.VIDEO),
        video_grid_thw=torch.tensor([[4, 2, 2]]),
        second_per_grid_ts=torch.tensor([0.5]),
    )
    assert ids[0, 0].tolist() == [0, 1, 2, 3, 4, 5, 6]
    assert deltas.tolist() == [[0]]


def test_packed_rows_keep_their_text_row():
    model, inputs = tiny.build("qwen2_vl"), tiny.batch("qwen2_vl")
    kept = inputs.pop("attention_mask").bool()
    documents = (torch.tensor([[1], [2]]) * kept)[kept][None]
    inputs |= {name: inputs[name][kept][None] for name in ("input_ids", "mm_token_type_ids")}
    ids, _ = ropecore.load(model.config).batch_positions(
        **inputs, attention_mask=documents, text_row=True
    )
    with torch.no_grad():
        expected = model(**inputs, position_ids=ids, use_cache=False).logits
        tiny.assert_close(
            patch(model)(**inputs, position_ids=ids, use_cache=False).logits, expected
        )


@pytest.mark.parametrize("name", ["qwen2", "olmo2"])
def test_autocast(name):
    model, inputs = tiny.build(name), tiny.batch()
    exact = tiny.logits(model, inputs)
    with torch.autocast("cpu", torch.bfloat16):
        stock_error = (tiny.logits(model, inputs) - exact).norm()
        assert (tiny.logits(patch(model), inputs) - exact).norm() < 1.5 * stock_error


def test_q_and_k_of_different_dtypes():
    model, inputs = tiny.build("olmo2"), tiny.batch()
    for layer in model.model.layers:  # Under autocast, only the other norm then gives float32.
        layer.self_attn.k_norm = torch.nn.Identity()
    exact = tiny.logits(model, inputs)
    with torch.autocast("cpu", torch.bfloat16):
        stock_error = (tiny.logits(model, inputs) - exact).norm()
        assert (tiny.logits(patch(model), inputs) - exact).norm() < 1.5 * stock_error


def test_only_distances_matter_even_at_ten_million():
    """The stock model fails this, because its angles are float32."""
    model, tokens = tiny.build("llama"), tiny.batch()["input_ids"][:1]
    far = torch.arange(tokens.shape[1])[None] + 10**7
    with torch.no_grad():
        near = model(tokens).logits
        tiny.assert_differ(model(tokens, position_ids=far).logits, near)
        tiny.assert_close(patch(model)(tokens, position_ids=far).logits, near)
