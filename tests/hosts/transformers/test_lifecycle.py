"""A patched model through copies, storage, casts, hooks, wrappers and compilers, and back."""

import copy
import functools
import gc
import pickle
import pickletools
import subprocess
import sys
import weakref

import pytest
import torch
from support import tiny_models as tiny

from ropecore import ConfigError, RopeError
from ropecore_hosts.patching import stored
from ropecore_hosts.transformers import patch, unpatch

YARN = {"rope_type": "yarn", "factor": 4.0}
some_models = pytest.mark.parametrize("name", ["gemma3", "deepseek-v3", "qwen2_5_vl"])


@pytest.mark.parametrize("name", ["gemma3", "phi3-longrope", "deepseek-v3", "qwen3_vl", "glm4v"])
def test_unpatch_restores_exactly(name, kernel_runs, no_other_patches):
    model, inputs = tiny.build(name), tiny.batch(name)
    expected = tiny.logits(model, inputs)
    before, keys = tiny.snapshot(model.train()), list(model.state_dict())
    random_state = torch.get_rng_state()
    assert patch(model) is model
    assert list(model.state_dict()) == keys
    assert torch.equal(torch.get_rng_state(), random_state)
    assert tiny.snapshot(unpatch(model)) == before
    kernel_runs.clear()
    assert torch.equal(tiny.logits(model.eval(), inputs), expected)
    assert not kernel_runs()


@some_models
def test_other_models_behave_as_before(name, kernel_runs):
    other, inputs = tiny.build(name), tiny.batch(name)
    expected = tiny.logits(other, inputs)
    patched = patch(tiny.build(name), YARN)
    kernel_runs.clear()
    for model in (other, tiny.build(name), pickle.loads(pickle.dumps(other))):
        assert torch.equal(tiny.logits(model, inputs), expected)
    assert not kernel_runs()
    tiny.assert_differ(tiny.logits(patched, inputs), expected)


@some_models
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_patched_and_independent(name, duplicate, kernel_runs):
    model, inputs = tiny.build(name), tiny.batch(name)
    stock = tiny.logits(model, inputs)
    scaled = tiny.logits(patch(model, YARN), inputs)
    twin = duplicate(model)
    unpatch(model)
    kernel_runs.clear()
    assert torch.equal(tiny.logits(twin, inputs), scaled)
    assert len(kernel_runs()) == tiny.LAYERS
    assert torch.equal(tiny.logits(unpatch(twin), inputs), stock)
    assert twin.config.to_dict() == model.config.to_dict()


@pytest.mark.slow
def test_a_pickle_opens_in_a_fresh_process(tmp_path):
    model, inputs = patch(tiny.build("qwen2_vl"), YARN), tiny.batch("qwen2_vl")
    torch.save((model, inputs), tmp_path / "in.pt")
    script = (
        "import torch; model, inputs = torch.load('in.pt', weights_only=False);"
        "torch.save(model(**inputs).logits[inputs['attention_mask'].bool()].detach(), 'out.pt')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    tiny.assert_close(torch.load(tmp_path / "out.pt"), tiny.logits(model, inputs))


def test_pickles_name_only_what_stays_in_place():
    data = pickle.dumps(patch(tiny.build("qwen3_vl"), {"rope_type": "dynamic", "factor": 2}), 2)
    named = {arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert {name for name in named if name.startswith("ropecore")} == {
        "ropecore_hosts.transformers.undo Undo",
        "ropecore_hosts.transformers.training Guard",
        "ropecore_hosts.transformers.fusing Fusion",
        "ropecore_hosts.transformers.layer PatchedRotary",
        "ropecore_hosts.transformers.towers PatchedGridRotary",
        "ropecore_hosts.transformers.turns Turns",
        "ropecore_hosts.transformers.turns check_cached_length",
        "ropecore_hosts.patching.norms Norm",
        "ropecore_hosts.transformers.positions RopeIndex",
        "ropecore.model restore",
        "ropecore.rotary Rotary",
        "ropecore.spec decode",
    }


def test_a_layer_of_format_1_opens():
    """It named the function's parameters, where format 2 has their places."""
    model, inputs = patch(tiny.build("qwen2"), YARN), tiny.batch()
    expected, layer = tiny.logits(model, inputs), model.model.rotary_emb
    state = {name: x for name, x in layer.__getstate__().items() if name != "functions"}
    routes = [route | {"inputs": ("q", "k")} for route in state["routes"]]
    model.model.rotary_emb = old = type(layer).__new__(type(layer))
    old.__setstate__(state | {"format": 1, "routes": routes})
    assert torch.equal(tiny.logits(model, inputs), expected)


def test_a_later_format_is_refused(monkeypatch):
    model = patch(tiny.build("qwen2_vl")).model
    for part in (model, model.language_model.rotary_emb, model.get_rope_index):
        with monkeypatch.context() as later:
            later.setattr(stored, "FORMAT", stored.FORMAT + 1)
            data = pickle.dumps(part)
        with pytest.raises(ConfigError, match=r"format 4.*Upgrade ropecore"):
            pickle.loads(data)


def test_deleting_a_patched_model_frees_its_weights():
    model = tiny.build("qwen2_vl")
    weight = weakref.ref(model.model.language_model.layers[0].self_attn.q_proj.weight)
    gc.disable()
    try:
        patch(model, YARN)
        del model
        assert weight() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("patch_first", [True, False])
def test_a_cast_does_not_round_the_frequencies(dtype, patch_first):
    model, inputs = tiny.build("llama"), tiny.batch(length=300)
    exact = tiny.build("llama")
    for parameter in exact.parameters():
        parameter.data = parameter.data.to(dtype).float()
    model = patch(model).to(dtype) if patch_first else patch(model.to(dtype))
    assert tiny.logits(model, inputs).dtype == dtype
    tiny.assert_close(tiny.logits(model.double(), inputs).float(), tiny.logits(exact, inputs))


@pytest.mark.parametrize("name", ["attention_scaling", "inv_freq"])
def test_an_edit_of_the_patched_rotary_module_is_refused(name):
    with pytest.raises(RopeError, match=f"does not use {name}"):
        setattr(patch(tiny.build("qwen3")).model.rotary_emb, name, torch.ones(8))


@pytest.mark.parametrize(
    "edit",
    [
        lambda rotary: setattr(rotary, "inv_freq", rotary.inv_freq / 4),
        lambda rotary: rotary.inv_freq.div_(4),
        lambda rotary: setattr(rotary, "attention_scaling", 2.0),
    ],
)
def test_an_edit_of_the_stock_module_inside_the_patched_one_is_refused(edit):
    model = patch(tiny.build("qwen3"))
    stock = model.model.rotary_emb.stock
    stock.inv_freq = stock.inv_freq.bfloat16()  # A rounding or a broadcast is no edit.
    tiny.logits(model, tiny.batch())
    edit(stock)
    with pytest.raises(RopeError, match="does not use"):
        tiny.logits(model.double(), tiny.batch())


def test_initialising_a_stretched_table_again_is_no_edit():
    block = {"rope_type": "dynamic", "factor": 8.0, "rope_theta": 1e4}
    model = tiny.build("llama", rope_parameters=block, max_position_embeddings=8)
    expected = tiny.logits(model, inputs := tiny.batch(length=40))
    patch(model)._init_weights(model.model.rotary_emb.stock)
    tiny.assert_close(tiny.logits(model, inputs), expected)


def test_unpatch_after_a_move_gives_the_moved_stock_model():
    model = unpatch(patch(tiny.build("qwen2")).to("meta", torch.bfloat16))
    assert {(x.device.type, x.dtype) for x in model.buffers()} == {("meta", torch.bfloat16)}


def test_patching_before_the_weights_exist():
    stock, inputs = tiny.build("qwen2"), tiny.batch()
    with torch.device("meta"):
        model = tiny.build("qwen2")
    patch(model).to_empty(device="cpu").load_state_dict(stock.state_dict())
    tiny.assert_close(tiny.logits(model, inputs), tiny.logits(stock, inputs))


def add_device_hooks(model):
    """As accelerate does: replace each `forward` on the instance, and move all its arguments."""

    def moved(value):
        if hasattr(value, "to"):
            return value.to("cpu", non_blocking=False)
        return tuple(map(moved, value)) if isinstance(value, tuple) else value

    def forward(module, *args, **kwargs):
        return module._old_forward(*moved(args), **{k: moved(v) for k, v in kwargs.items()})

    for module in model.modules():
        module._hf_hook, module._old_forward = object(), module.forward
        module.forward = functools.partial(forward, module)
    return model


@pytest.mark.parametrize("steps", [(patch, add_device_hooks), (add_device_hooks, patch)])
def test_under_device_hooks(steps, kernel_runs):
    model, inputs = tiny.build("qwen2"), tiny.batch()
    expected = tiny.logits(model, inputs)
    for step in steps:
        step(model)
    kernel_runs.clear()
    tiny.assert_close(tiny.logits(model, inputs), expected)
    assert torch.equal(tiny.logits(unpatch(model), inputs), expected)
    assert len(kernel_runs()) == tiny.LAYERS


def test_offloaded_by_accelerate(tmp_path, kernel_runs):
    accelerate = pytest.importorskip("accelerate")
    model, inputs = tiny.build("qwen2"), tiny.batch()
    expected = tiny.generate(tiny.build("qwen2-yarn"), inputs)
    accelerate.disk_offload(model, tmp_path, execution_device=torch.device("cpu"))
    patch(model, tiny.YARN | {"rope_theta": 1e6})
    kernel_runs.clear()
    tiny.assert_close(tiny.generate(model, inputs), expected)
    assert kernel_runs()


def test_a_wrapper_or_a_base_model_may_be_passed(kernel_runs):
    model, inputs = tiny.build("qwen2"), tiny.batch()
    expected = tiny.logits(model, inputs)
    for target in (torch.nn.Sequential(model), model.model):
        assert patch(target) is target
        kernel_runs.clear()
        tiny.assert_close(tiny.logits(model, inputs), expected)
        assert len(kernel_runs()) == tiny.LAYERS
        unpatch(model)


def recording_backend(graphs):
    def backend(graph, example_inputs):
        graphs.append(sum("ropecore" in str(node.target) for node in graph.graph.nodes))
        return graph

    return backend


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3", "deepseek-v3", "phi3-longrope"])
def test_compiles_into_one_graph(name, fresh_compiler):
    model, inputs, graphs = tiny.build(name), tiny.batch(name), []
    expected = tiny.logits(model, inputs)
    compiled = torch.compile(patch(model), backend=recording_backend(graphs), fullgraph=True)
    tiny.assert_close(tiny.logits(compiled, inputs), expected)
    assert graphs == [tiny.LAYERS]


@pytest.mark.slow
def test_compiled_code_follows_patch_and_unpatch(fresh_compiler, kernel_runs):
    model, inputs = tiny.build("qwen2"), tiny.batch()
    compiled = torch.compile(model, backend="eager")
    stock = tiny.logits(compiled, inputs)
    for factor in (2.0, 8.0):
        patch(compiled, YARN | {"factor": factor})
        tiny.assert_close(tiny.logits(compiled, inputs), tiny.logits(model, inputs))
        tiny.assert_differ(tiny.logits(compiled, inputs), stock)
        unpatch(compiled)
    assert torch.equal(tiny.logits(compiled, inputs), stock)


@pytest.mark.slow
def test_layers_compiled_one_by_one_with_images(fresh_compiler):
    model, inputs, graphs = tiny.build("qwen2_vl"), tiny.batch("qwen2_vl"), []
    expected = tiny.logits(model, inputs)
    for layer in patch(model).model.language_model.layers:
        layer.compile(backend=recording_backend(graphs), fullgraph=True, dynamic=True)
    tiny.assert_close(tiny.logits(model, inputs), expected)
    assert set(graphs) == {1}


@pytest.mark.slow
def test_trains_under_inductor(fresh_compiler, kernel_runs):
    model, inputs = tiny.build("qwen2", num_hidden_layers=1), tiny.batch(side="right")
    expected = tiny.gradients(model, inputs)
    patch(model).compile(fullgraph=True)
    kernel_runs.clear()
    tiny.assert_close(tiny.gradients(model, inputs), expected)
    assert kernel_runs() == [False, True]
