import json
import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ropecore
from ropecore import LengthStep, RopeLayout, Rotary, RotarySpec, differences

SPEC = RotarySpec(head_dim=8, inv_freq=[1, 0.1, 0.01])
SLOWER = SPEC.replace(inv_freq=[1, 0.1, 0.005])


@pytest.fixture
def diff(cli):
    """The differences as (where, what, a, b), once the three ways of answering agree."""

    def run(*arguments):
        text, data = cli("diff", *arguments), cli("diff", *arguments, "--json")
        found = [(d["where"], d["what"], d["a"], d["b"]) for d in data.json["differences"]]
        assert text.status == data.status == int(bool(found)) == int(not data.json["alike"])
        assert any(row.startswith("They rotate alike") for row in text.rows) != bool(found)
        return found

    return run


def test_the_step_before_attention_is_compared(cli, diff, serve):
    gemma = {"model_type": "gemma3_text", "query_pre_attn_scalar": 4}
    other = gemma | {"query_pre_attn_scalar": 16, "rms_norm_eps": 1e-5}
    assert {found[1:] for found in diff(gemma, other)} == {
        ("softmax_scale", 0.5, 0.25),
        ("eps", 1e-6, 1e-5),
    }
    rows = cli("diff", gemma, other).rows
    assert "Their steps before attention differ." in rows
    assert "query_pre_attn_scalar 4 16 softmax_scale" in rows
    silent = serve(lambda config: ropecore.load({"model_type": "llama"}).specs["default"])
    notes = cli("diff", "llama", silent, "--json").json["notes"]
    assert not diff("llama", silent) and "refused" in [note["what"] for note in notes]


def test_a_key_that_load_refuses_is_noted_unless_it_is_ignored(cli, text_model):
    odd = text_model | {"rope_thetaa": 5}
    assert "load refuses rope_thetaa no yes" in " ".join(cli("diff", text_model, odd).rows)
    assert "rope_thetaa" not in cli("diff", text_model, odd, "--ignore", "rope_thetaa").out


def test_what_changes_no_rotation_is_only_noted(cli, diff, text_model):
    other = text_model | {"num_hidden_layers": 5, "max_position_embeddings": 2048}
    assert diff(text_model, other, "--rope-scaling-b", '{"type": "yarn", "factor": 1}') == []
    assert "model layer count 3 5" in cli("diff", text_model, other).rows


@pytest.mark.parametrize(
    ("change", "a", "b"),
    [
        ({"head_dim": 10}, 8, 10),
        ({"offset": 2}, 0, 2),
        ({"pairing": "adjacent"}, "half", "adjacent"),
        ({"scale": 1.5}, 1, 1.5),
        ({"softmax_factor": 2}, 1, 2),
        ({"inv_freq": [1, -0.1, 0.01]}, 0.1, -0.1),
        ({"axes": [0, 0, 1]}, 0, 1),
        ({"second_axes": [0, 1, 0], "num_axes": 2}, 0, 1),
    ],
)
def test_each_field_is_seen(diff, serve, change, a, b):
    models = serve(lambda _: SPEC), serve(lambda _: SPEC.replace(**change))
    assert diff(*models) == [("all layers", next(iter(change)), a, b)]


def test_a_small_difference_is_printed_with_enough_digits(cli, serve):
    result = cli("diff", serve(lambda _: SPEC), serve(lambda _: SPEC.replace(scale=1 + 1e-9)))
    assert "all layers scale 1.0 1.000000001" in result.rows


def test_layers_are_matched_by_index_and_other_specs_by_name(diff, serve):
    def model(layers, **specs):
        return serve(lambda _: RopeLayout(specs, layers))

    mixed = model(["x", "y", "x", None], x=SPEC, y=SLOWER)
    assert diff(mixed, model(["y", "x", "y", None], y=SPEC, x=SLOWER)) == []
    assert diff(mixed, model(["x", "x", "y", "x"], x=SPEC, y=SLOWER)) == [
        ("layers 1", "inv_freq", 0.005, 0.01),
        ("layers 2", "inv_freq", 0.01, 0.005),
        ("layers 3", "rotates", False, True),
    ]
    assert diff(mixed, model(["x", "y"], x=SPEC, y=SLOWER)) == [("layers 2-3", "layer count", 4, 2)]
    uncounted = model(None, x=SPEC)
    assert [where for where, *_ in diff(mixed, uncounted)] == ["layers 1", "layers 3"]
    assert diff(uncounted, model(["x"], x=SPEC, extra=SPEC)) == [
        ("spec extra", "rotates", False, True)
    ]


def test_scalings_that_only_differ_for_long_sequences(cli, diff, text_model):
    def dynamic(factor, **more):
        return text_model | {"rope_scaling": {"type": "dynamic", "factor": factor}} | more

    assert diff(dynamic(2), dynamic(2.0)) == []
    for other in (text_model, dynamic(3), dynamic(2, max_position_embeddings=2048)):
        result = cli("diff", dynamic(2), other)
        assert result.status == 1 and "in a sequence of 1025 tokens" in result.out
    assert diff(dynamic(2), text_model, "--fixed-length-a", 1024) == []


SHAPES = st.builds(
    RotarySpec,
    head_dim=st.just(6),
    inv_freq=st.lists(st.sampled_from([0, 0, 1, -1]), min_size=1, max_size=2),
    offset=st.sampled_from([0, 1, 2]),
    pairing=st.sampled_from(["half", "adjacent"]),
    scale=st.sampled_from([1, 1, 2]),
)


@st.composite
def specs(draw):
    spec = draw(SHAPES)
    steps = [LengthStep(above, spec.inv_freq, draw(st.sampled_from([1, 2]))) for above in (2, 4)]
    return spec.replace(steps=draw(st.lists(st.sampled_from(steps), unique=True)))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(specs(), specs())
def test_specs_are_alike_exactly_when_the_kernel_agrees(a, b):
    basis = torch.eye(6, dtype=torch.float64)[None]
    agree = all(
        torch.allclose(Rotary(a)(position, basis)[0], Rotary(b)(position, basis)[0])
        for position in torch.arange(1, 7)[:, None]
    )
    assert agree == (not differences(a, b))


def test_one_axis_and_three(diff, text_model, video_model):
    assert ("positions", "number of axes", 1, 3) in diff(text_model, video_model)


def test_equal_specs_with_different_position_rules(diff, video_model):
    untimed = video_model | {"architectures": ["Qwen2VLForConditionalGeneration"]}
    [(where, what, a, b)] = diff(untimed, video_model)
    assert where == "positions" and what.startswith("token ")
    assert a[0] != b[0] and a[1:] == b[1:]  # Only time differs.


def test_values_that_the_position_rule_reads(diff, video_model):
    def vision(**values):
        return video_model | {"vision_config": values}

    nested = {"model_type": "qwen2_5_vl", "text_config": video_model, "image_token_id": 151655}
    assert diff(nested, vision(spatial_merge_size="2", tokens_per_second=4, depth=9)) == []
    assert diff(video_model, vision(tokens_per_second=4.0001)) == [
        ("positions", "tokens_per_second", 4, 4.0001)
    ]
    assert diff(video_model, vision(spatial_merge_size=1))[0][1:] == ("spatial_merge_size", 2, 1)
    # No sample prompt fits this merge size, so none of them gets as far as the frame rate.
    slow, fast = (vision(spatial_merge_size=7, tokens_per_second=rate) for rate in (2, 25))
    assert diff(slow, slow) == []
    assert diff(slow, fast) == [("positions", "tokens_per_second", 2, 25)]


@pytest.fixture
def pair(scaffold):
    """Two plugins from the scaffold, the second one edited, and a config for each."""

    def install(*edits, **changes):
        packages = scaffold("one"), scaffold("two", *edits)
        vectors = json.loads((packages[0] / "vectors/samples.json").read_text())
        config = vectors["samples"][0]["config"] | changes
        return [config | {"architectures": [name]} for name in ("one", "two")]

    return install


def test_two_plugins_with_one_rule_are_alike(diff, pair):
    assert diff(*pair()) == []


def test_two_plugins_that_differ_in_video_only(diff, pair):
    models = pair(('"video_grid_thw", merge', '"video_grid_thw", merge, per_frame=True'))
    assert diff(*models) == [("positions", "token 15", [7, 6, 6], [9, 9, 9])]


def test_two_plugins_that_differ_in_delta_only(diff, pair):
    edit = "found = grid_positions(prompt, prompt.media(placeholders), rules)\n"
    edit += "    return Positions(found.ids, found.next_position + 1)"
    models = pair(("return grid_positions(prompt, prompt.media(placeholders), rules)", edit))
    assert diff(*models) == [("positions", "decoded token 0", [16, 16, 16], [17, 17, 17])]


def test_a_prompt_that_one_plugin_refuses(diff, pair):
    models = pair(('"image_grid_thw"', '"image_sizes"'))
    assert diff(*models) == [("positions", "takes the prompt", True, False)]


def test_rules_that_no_sample_reaches_are_not_called_alike(cli, diff, pair):
    models = pair(video_token_id=77)
    assert "--prompt" in cli("diff", *models).error
    prompt = {"input_ids": [77, 77], "video_grid_thw": [[1, 3, 6]]}
    assert diff(*models, "--prompt", prompt) == []
    assert "fits neither" in cli("diff", *models, "--prompt", prompt | {"input_ids": [77]}).error


def test_a_plugin_without_vectors_is_only_alike_with_itself(cli, diff, pair, site):
    config = pair()[0]
    shutil.rmtree(site / "ropecore_one/vectors")
    assert diff(config, config) == []
    assert "--prompt" in cli("diff", config, config | {"read_for_videos": 1}).error
