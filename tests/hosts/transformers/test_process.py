"""Threads, interrupts and sharding: a patch leaves the process and the model in order."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.distributed as dist
from support import tiny_models as tiny

from ropecore import ConfigError
from ropecore_hosts.patching import edits, guard
from ropecore_hosts.transformers import describe, patch, patching, trial, unpatch

YARN = {"rope_type": "yarn", "factor": 4.0}


def compiler_is_on():
    return torch._dynamo.eval_frame._stance.stance == "default"


def test_two_threads_patch_at_once():
    """The second starts during the first's trial run, and would finish after it."""
    unpatch(patch(tiny.build("qwen2"), YARN))  # Imports may add filters.
    models, filters = [tiny.build("qwen2") for _ in range(2)], list(warnings.filters)
    first_runs, second_runs, first_done = (threading.Event() for _ in range(3))

    def meet(running, awaited, seconds, *_):
        running.set()
        awaited.wait(seconds)

    models[0].model.register_forward_hook(partial(meet, first_runs, second_runs, 0.2))
    models[1].model.register_forward_hook(partial(meet, second_runs, first_done, 5))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(lambda: (patch(models[0], YARN), first_done.set()))
        first_runs.wait()
        pool.submit(patch, models[1], YARN).result(), first.result()
    assert compiler_is_on() and warnings.filters == filters


def test_the_warning_filters_are_never_swapped():
    """Another thread's filter would be lost when they were put back."""
    model, filters, seen = tiny.build("qwen2"), warnings.filters, set()

    def watch(frame, event, argument):
        if frame.f_globals.get("__name__") == "ropecore.loading":
            seen.add(warnings.filters is filters)

    sys.setprofile(watch)
    try:
        patch(model, YARN)
    finally:
        sys.setprofile(None)
    assert seen == {True}


@pytest.mark.parametrize("is_refused", [False, True])
def test_the_trial_runs_in_eval_mode_and_keeps_each_training_flag(is_refused):
    model, during = tiny.build("qwen3").train(), []
    model.model.layers[0].eval()
    flags = {module: module.training for module in model.modules()}

    def watch(module, args, output):
        during.append(module.training)
        assert not is_refused

    model.model.layers[1].mlp.register_forward_hook(watch)
    with pytest.raises(ConfigError) if is_refused else warnings.catch_warnings():
        patch(model)
    assert during and not any(during)
    assert flags == {module: module.training for module in flags}


def interrupted(call, at):
    """Interrupt the `at`th line of the code that changes state. Return whether there was one."""
    files, seen = {each.__file__ for each in (edits, guard, patching, trial)}, {}

    def trace(frame, event, argument):
        if frame.f_code.co_filename not in files:
            return None
        if event == "line":
            # A line counts when its caller first reaches it, and again in the middle of a loop.
            place = frame.f_lineno, frame.f_code, frame.f_back.f_lineno
            seen[place] = seen.get(place, 0) + 1
            if seen[place] in (1, 3) and not next(countdown):
                raise KeyboardInterrupt
        return trace

    countdown, before = iter(range(at, -(10**6), -1)), sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.slow
@pytest.mark.parametrize(("step", "stride"), [("patch", 11), ("unpatch", 5)])
def test_an_interrupt_leaves_the_model_patched_or_as_it_was(step, stride, no_other_patches):
    model, inputs = tiny.build("qwen3", num_hidden_layers=1).train(), tiny.batch(length=5)

    def state():
        return {path: each[:2] for path, each in tiny.snapshot(model).items()}

    before, scaled = state(), tiny.logits(patch(model, YARN), inputs)
    unpatch(model)
    for at in range(0, 10**4, stride):
        if step == "unpatch":
            patch(model, YARN)
        stopped = interrupted(lambda: unpatch(model) if describe(model) else patch(model, YARN), at)
        assert compiler_is_on() and torch.is_grad_enabled()
        if describe(model):
            assert torch.equal(tiny.logits(model, inputs), scaled)
            unpatch(model)
        assert state() == before
        if not stopped:
            break
    assert at > 10 * stride


@pytest.fixture
def shard():
    from torch.distributed.fsdp import fully_shard

    def sharded(model):
        mesh = dist.device_mesh.init_device_mesh("cpu", (1,))
        for part in (model.model.embed_tokens, *model.model.layers, model):
            fully_shard(part, mesh=mesh)
        return model

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield sharded
    dist.destroy_process_group()


@pytest.mark.parametrize("order", ["patch first", "shard first", "refused", "fails midway"])
def test_a_model_under_fsdp(order, shard, rotations):
    stock, inputs = tiny.with_trained_norms(tiny.build("qwen3")), tiny.batch(side="right")
    model = tiny.with_trained_norms(tiny.build("qwen3"))
    model = shard(patch(model) if order == "patch first" else model)
    parameters = list(map(id, model.parameters()))
    if order == "shard first":
        patch(model)
    elif order == "refused":
        with pytest.raises(ConfigError, match="is unchanged"):
            patch(model, {"rope_type": "ntk", "factor": 2.0})
    elif order == "fails midway":
        model.model.layers[1].mlp.act_fn, held = torch.nn.Module(), model.model.layers[1].mlp.act_fn
        with pytest.raises(ConfigError, match="is unchanged"):
            patch(model)
        model.model.layers[1].mlp.act_fn = held
    assert list(map(id, model.parameters())) == parameters
    assert set(describe(model).values()) <= {"patched", "fused"}
    rotations.clear()
    whole = {name: x.full_tensor() for name, x in tiny.gradients(model, inputs).items()}
    tiny.assert_close(whole, tiny.gradients(stock, inputs))
    assert rotations == [(4, True)] * (tiny.LAYERS if order.endswith("first") else 0)
