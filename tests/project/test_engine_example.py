"""examples/engine.py gives each request of a batch what transformers gives it alone."""

import copy
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from torch.testing import assert_close

from ropecore import MediaItem

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/engine.py")))
Engine, Request = example.Engine, example.Request

TRAINED, IMAGE = 16, 98
SIZES = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
SIZES |= {"max_position_embeddings": 64, "rms_norm_eps": 0.05}
SIZES |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"))
BLOCK = {"rope_theta": 100.0, "original_max_position_embeddings": TRAINED}
WINDOWS = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 6}
FAMILIES = {
    "llama": {
        "max_position_embeddings": TRAINED,
        "rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 100.0},
    },
    "qwen3": {"head_dim": 16, "rope_parameters": BLOCK | {"rope_type": "yarn", "factor": 4.0}},
    "qwen3_vl": {
        "head_dim": 16,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100, "mrope_section": [4, 2, 2]},
    },
    "gemma3_text": WINDOWS | {"head_dim": 16, "query_pre_attn_scalar": 5},
    "gemma4_text": WINDOWS
    | {"layer_types": WINDOWS["layer_types"] * 2, "num_hidden_layers": 4}
    | {"head_dim": 8, "global_head_dim": 16, "num_kv_shared_layers": 2, "attention_k_eq_v": True}
    | {"num_global_key_value_heads": 1}
    | {"vocab_size_per_layer_input": 99, "hidden_size_per_layer_input": 4},
    "granite": {"attention_multiplier": 0.9, "residual_multiplier": 0.7},
    "olmo2": {},
    "deepseek_v3": {"num_key_value_heads": 4, "q_lora_rank": 12, "kv_lora_rank": 12}
    | {"qk_rope_head_dim": 8, "qk_nope_head_dim": 6, "v_head_dim": 10, "first_k_dense_replace": 2}
    | {"rope_parameters": BLOCK | {"rope_type": "yarn", "factor": 4.0, "mscale_all_dim": 1.0}},
    "phi3": {
        "original_max_position_embeddings": TRAINED,
        "rope_parameters": BLOCK
        | {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0, 3.0, 4.0, 5.0]},
    },
}


def network(name):
    torch.manual_seed(0)
    values, auto = copy.deepcopy(SIZES | FAMILIES[name]), transformers.AutoModelForCausalLM
    if name == "qwen3_vl":
        tower = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
        tower |= {"patch_size": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
        values = {"text_config": values, "vision_config": tower, "image_token_id": IMAGE}
        auto = transformers.AutoModelForImageTextToText
    built = auto.from_config(transformers.AutoConfig.for_model(name, **values)).eval()
    for key, weight in built.named_parameters():
        weight.data += 0.3 * torch.randn_like(weight) * ("norm" in key)
    return built


def image(offset, height, width):
    grid = torch.tensor([[1, 2 * height, 2 * width]])
    data = {"image_grid_thw": grid, "pixel_values": torch.randn(4 * height * width, 24)}
    return MediaItem("image", offset, height * width, data)


def requests(name):
    """One stays below the trained length, one crosses it while decoding, and one starts past it."""
    torch.manual_seed(1)
    made = [Request(torch.randint(90, (n,)).tolist(), new_tokens=6) for n in (3, 13, 29)]
    if name == "qwen3_vl":
        made[1].media, made[2].media = [image(2, 2, 3)], [image(1, 3, 2), image(9, 3, 5)]
    for request in made:
        for item in request.media:
            request.tokens[item.offset : item.offset + item.length] = [IMAGE] * item.length
    return made


def inputs(tokens, media):
    ids = torch.tensor([tokens])
    joined = {name: torch.cat([m.data[name] for m in media]) for m in media for name in m.data}
    return {
        "input_ids": ids,
        **joined,
        **({"mm_token_type_ids": (ids == IMAGE).long()} if media else {}),
    }


def alone(stock, request):
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    given = inputs(request.tokens, request.media)
    out = stock.generate(**given, max_new_tokens=request.new_tokens, **options)
    return out.sequences[0].tolist(), [step[0] for step in out.logits]


def assert_generates(engine, batch, expected, budget):
    steps = engine.generate(batch, budget)
    for request, (tokens, logits) in zip(batch, expected, strict=True):
        assert request.tokens == tokens
        assert_close(request.logits, logits, atol=1e-3, rtol=0)
    return steps


@pytest.mark.parametrize("name", FAMILIES)
def test_a_batch_gets_transformers_greedy_tokens(name):
    stock = network(name)
    expected = [alone(stock, request) for request in requests(name)]
    engine = Engine(stock)
    steps = [assert_generates(engine, requests(name), expected, budget) for budget in (7, 1000)]
    assert steps[0] > steps[1] == 6


def test_a_second_turn_with_a_new_image_keeps_the_cache():
    stock, engine = network("qwen3_vl"), Engine(network("qwen3_vl"))
    request = requests("qwen3_vl")[1]
    engine.generate([request], 16)
    request.add_turn([25, *[IMAGE] * 12, 26], [image(1, 3, 4)])
    # The first turn's last token, the three pieces of the new turn, and five generated tokens.
    assert assert_generates(engine, [request], [alone(stock, request)], 1) == 1 + 3 + 5


@pytest.mark.parametrize("name", ["qwen3_vl", "gemma3_text"])
@torch.no_grad()
def test_each_node_of_a_draft_tree_scores_as_its_own_path(name):
    stock, engine, request = network(name), Engine(network(name)), requests(name)[1]
    engine.generate([request], 16)
    got = engine.score_drafts(request, [(0, 51), (0, 52), (1, 53), (2, 54)])
    paths = [[], [51], [52], [51, 53], [52, 54]]
    want = [stock(**inputs(request.tokens + path, request.media)).logits[0, -1] for path in paths]
    assert_close(list(got), want, atol=1e-3, rtol=0)


def test_released_pages_serve_again():
    engine, (first, second) = Engine(network("llama")), (Request([1] * 40) for _ in range(2))
    del engine.free_pages[3:]
    engine.generate([first], 64)
    with pytest.raises(MemoryError, match="cache is full"):
        engine.generate([second], 64)
    engine.release(first)
    engine.generate([second], 64)
    assert first.tokens == second.tokens


def test_what_the_engine_cannot_do_is_refused():
    with pytest.raises(ValueError, match="budget"):
        Engine(network("llama")).generate(requests("llama"), 0)
    with_sinks = network("llama")
    with_sinks.model.layers[0].self_attn.sinks = torch.nn.Parameter(torch.zeros(4))
    with pytest.raises(NotImplementedError, match="sinks"):
        Engine(with_sinks)
