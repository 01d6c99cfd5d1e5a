"""Small inputs that stand for something huge, and values of the wrong kind, are refused."""

import math
import subprocess
import sys

import pytest

import ropecore
from ropecore import ConfigError, PromptError, RopeError, RotarySpec

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
import itertools, numpy as np, ropecore
from ropecore import load

vl, tower = (load({"model_type": "qwen2_vl"}, part=part) for part in (None, "vision"))
many = lambda row, count: np.broadcast_to(row, (count, len(row)))
layers = {"model_type": "gemma4_text", "num_hidden_layers": 9999, "head_dim": 65536}
window = {"backbone_config": {"window_size": 2**31}}
for call in sys.argv[1:]:
    try:
        eval(call)
    except (ropecore.ConfigError, ropecore.PromptError) as error:
        assert "limit" in str(error) or "over" in str(error), error
    else:
        sys.exit(f"accepted: {call}")
"""
HUGE = [
    "vl.positions([1]).slice(0, 10**10)",
    "vl.positions([1]).at(range(10**10))",
    "vl.positions(range(10**10))",
    "vl.batch_positions(many([1], 10**10))",
    "vl.positions([1], image_grid_thw=many([1, 2, 2], 10**9))",
    "vl.span_positions([1], itertools.repeat(ropecore.MediaItem('image', 0, 0)))",
    "tower.axial_positions(many([1, 2, 2], 8_000_000))",
    "load({'model_type': 'sam3', 'vision_config': window}, part='vision')"
    ".axial_positions([[1, 72, 72]], layer='window')",
    "load({'architectures': ['LlamaForCausalLM'] * 10**5})",
    "load({'model_type': 'llama', 'x': [[[0] * 10**4] * 10**4] * 10**4})",
    "load({'model_type': 'llama'} | {f'key{i}_size': 1 for i in range(50_000)})",
    "load(layers | {'per_layer_config': {str(i): {'x': i} for i in range(9999)}})",
    "load({'model_type': 'granite_swa', 'num_hidden_layers': 9999, 'head_dim': 65536,"
    " 'layer_rope_theta': list(range(2, 10001))})",
    "ropecore.RotarySpec(head_dim=8, inv_freq=itertools.count())",
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_huge_inputs_are_refused_within_a_gibibyte():
    subprocess.run([sys.executable, "-c", CAPPED, *HUGE], check=True)


@pytest.mark.parametrize("bad", [None, "x", 1.5, 10**400, math.nan, [None], {1: 2}, object()])
def test_a_value_of_the_wrong_kind_gets_one_of_our_errors(bad):
    model = ropecore.load({"model_type": "qwen2_vl"})
    dynamic = {"type": "dynamic", "factor": 2}
    spec = ropecore.get_rope(head_dim=4, max_position=8, rope_scaling=dynamic).spec
    with pytest.raises(PromptError):
        model.positions([1]).slice(0, bad)
    with pytest.raises(ConfigError):
        RotarySpec(head_dim=8, inv_freq=[1.0], steps=bad)
    if bad is not None:
        with pytest.raises(ConfigError):
            model.rotary(bad)
        with pytest.raises(PromptError):
            model.span_positions([1], bad)
    if bad != 1.5:
        with pytest.raises(RopeError):
            spec.at_length(bad)


@pytest.mark.parametrize("rope_type", ["linear", "ntk", "dynamic", "yarn"])
@pytest.mark.parametrize("factor", [1e-320, 1e308])
def test_no_spec_holds_a_value_that_is_not_finite(rope_type, factor):
    block = {"rope_type": rope_type, "factor": factor}
    try:
        spec = ropecore.get_rope(head_dim=4, max_position=64, rope_scaling=block).spec
    except ConfigError:
        return
    spec = spec.at_length(2**50)
    assert all(map(math.isfinite, [*spec.inv_freq, spec.scale, spec.scaling.factor]))
