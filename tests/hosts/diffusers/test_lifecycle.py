"""What people do to a diffusers model before and after they patch it."""

import copy
import gc
import itertools
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from support.diffusion.hosts import batch, host, results

from ropecore.integrations.diffusers import patch, unpatch
from ropecore_hosts.patching import edits

MAIN = ["flux", "wan", "qwen_image"]


def assert_same(model, stock, inputs):
    torch.testing.assert_close(results(model, inputs), results(stock, inputs), atol=1e-4, rtol=1e-4)


def first_attention(model):
    return next(module for module in model.modules() if hasattr(module, "processor"))


def hook(model):
    first_attention(model).norm_q.register_forward_hook(
        lambda module, args, output: output.roll(1, -1)
    )


def adapter(model):
    from peft import LoraConfig

    torch.manual_seed(2)
    model.add_adapter(
        LoraConfig(
            target_modules=["to_q", "to_k"], modules_to_save=["norm_k"], init_lora_weights=False
        )
    )


def lora(model):
    from peft import LoraConfig

    torch.manual_seed(2)
    model.add_adapter(LoraConfig(target_modules=["to_q", "to_k"], init_lora_weights=False))


def new_processors(model):
    stock = {name: type(each) for name, each in host(model.kind).attn_processors.items()}
    model.set_attn_processor({name: kind() for name, kind in stock.items()})


CHANGES = {
    "a hook on a norm": (hook, False),
    "an adapter on a norm": (adapter, False),
    "LoRA": (lora, True),
    "checkpointing": (lambda model: model.enable_gradient_checkpointing(), True),
    "fused projections": (lambda model: model.fuse_qkv_projections(), True),
    "new processors": (new_processors, True),
}


@pytest.mark.parametrize(
    "name", ["wan", *(pytest.param(x, marks=pytest.mark.slow) for x in ("flux", "qwen_image"))]
)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
def test_a_change_has_its_effect(name, change, is_first, kernel_runs):
    apply, stays_fused = CHANGES[change]
    stock, model = host(name), host(name)
    stock.kind = model.kind = name
    apply(stock)
    for step in (apply, patch) if is_first else (patch, apply):
        step(model)
    kernel_runs.clear()
    assert_same(model, stock, batch(name))
    assert kernel_runs and all(kernel_runs) == stays_fused
    assert list(model.state_dict()) == list(stock.state_dict())
    assert_same(unpatch(model), stock, batch(name))


@pytest.mark.parametrize("name", MAIN)
def test_an_unproven_processor_gets_its_tables(name, kernel_runs):
    stock, model = host(name), patch(host(name))
    for each in (stock, model):
        attention = first_attention(each)
        attention.set_processor(type("Other", (type(attention.processor),), {})())
    model(**batch(name))
    kernel_runs.clear()
    model(**batch(name))
    assert len(kernel_runs) == {"flux": 6, "wan": 2, "qwen_image": 4}[name]
    assert_same(model, stock, batch(name))


def test_a_norm_that_is_removed_does_not_take_the_rotation_with_it():
    stock, model = host("qwen_image"), patch(host("qwen_image"))
    first_attention(stock).norm_q = first_attention(model).norm_q = None
    assert_same(model, stock, batch("qwen_image"))


def offload_layers(model):
    import accelerate

    accelerate.cpu_offload(model, torch.device("cpu"))


def offload_groups(model):
    model.enable_group_offload(torch.device("cpu"), offload_type="leaf_level")


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize("offload", [offload_layers, offload_groups])
@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
def test_offloaded_norms_stay_right(name, offload, is_first, kernel_runs):
    model, inputs = host(name), batch(name)
    with torch.no_grad():
        stock = model(**inputs).sample
        for step in (offload, patch) if is_first else (patch, offload):
            step(model)
        kernel_runs.clear()
        torch.testing.assert_close(model(**inputs).sample, stock, atol=1e-4, rtol=1e-4)
    assert kernel_runs
    assert offload is offload_groups or not any(kernel_runs)


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))], ids=["deepcopy", "pickle"]
)
def test_a_copy_is_patched_by_itself(name, clone, kernel_runs):
    model = patch(host(name))
    twin = clone(model)
    unpatch(model)
    kernel_runs.clear()
    assert_same(twin, model, batch(name))
    assert kernel_runs and all(kernel_runs)
    kernel_runs.clear()
    unpatch(twin)(**batch(name))
    assert not kernel_runs


def test_a_patched_model_saves_as_the_stock_one(tmp_path):
    model = patch(host("wan"))
    model.save_pretrained(tmp_path)
    assert_same(model, type(model).from_pretrained(tmp_path), batch("wan"))


def test_a_chosen_attention_backend_is_kept():
    model = host("flux")
    first_attention(model).set_attention_backend("_native_math")
    assert first_attention(patch(model)).processor._attention_backend == "_native_math"


def test_the_patch_does_not_keep_a_deleted_model_alive():
    model = patch(host("flux"))
    model(**batch("flux"))
    weight = weakref.ref(first_attention(model).norm_q.weight)
    del model
    gc.collect()
    assert weight() is None


@pytest.mark.slow
@pytest.mark.parametrize("name", MAIN)
def test_it_compiles_as_one_graph_with_our_operators(name):
    graphs = []

    def backend(graph, example):
        graphs.append(graph.code)
        return graph

    torch.compiler.reset()
    stock, model = host(name, num_layers=1), patch(host(name, num_layers=1))
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    # Only Wan's second size is tried, which makes its grid symbolic. Compiling is slow.
    for grid in [(2, 3, 5), (3, 4, 2)][: 1 + (name == "wan")]:
        inputs = batch(name, grid)
        torch.testing.assert_close(
            compiled(**inputs).sample, stock(**inputs).sample, atol=1e-4, rtol=1e-4
        )
    assert graphs and all("ropecore" in code for code in graphs)


def test_hooks_that_look_a_processor_up_by_its_class():
    from diffusers.hooks import LayerSkipConfig, apply_layer_skip

    stock, model = host("qwen_image"), patch(host("qwen_image"))
    for each in (stock, model):
        apply_layer_skip(
            each, LayerSkipConfig([0], "auto", skip_attention=False, skip_attention_scores=True)
        )
    inputs = batch("qwen_image")
    torch.testing.assert_close(model(**inputs).sample, stock(**inputs).sample, atol=1e-4, rtol=1e-4)


def test_two_threads_leave_the_compiler_on():
    """The second starts during the first's trial run, and would finish after it."""
    models = host("wan"), host("wan")
    first_runs, second_runs, first_done = (threading.Event() for _ in range(3))

    def meet(running, awaited, seconds, *_):
        running.set()
        awaited.wait(seconds)

    models[0].register_forward_hook(partial(meet, first_runs, second_runs, 0.1))
    models[1].register_forward_hook(partial(meet, second_runs, first_done, 5))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(lambda: (patch(models[0]), first_done.set()))
        first_runs.wait()
        pool.submit(patch, models[1]).result(), first.result()
    assert torch.compile(lambda: torch.compiler.is_compiling(), backend="eager")()


@pytest.mark.parametrize("call", [patch, unpatch])
def test_an_interrupt_leaves_the_model_as_it_was(call, monkeypatch):
    def state():
        return [
            (m, m.training, dict(m._forward_pre_hooks), type(getattr(m, "processor", None)))
            for m in model.modules()
        ]

    def interrupted(writes):
        """Ctrl-C arrives halfway through the `turn`-th list of writes."""
        if next(turns) != turn:
            return write(writes)
        write(writes[: len(writes) // 2])
        raise KeyboardInterrupt

    model, write = host("wan", num_layers=1).train(), edits._write
    before = (patch(model) if call is unpatch else model) and state()
    monkeypatch.setattr(edits, "_write", interrupted)
    for turn in itertools.count():  # noqa: B007
        turns = itertools.count()
        try:
            call(model)
        except KeyboardInterrupt:
            assert state() == before and torch.is_grad_enabled()
        else:
            break
    assert turn and state() != before
