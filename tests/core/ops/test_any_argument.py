"""Whatever stands in an argument's place, a call works, or is refused before it writes."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from support.rotations import AWKWARD, STEPPED, bits, normal

from ropecore import KVWrite, QKNorm, RopeError, Rotary


def strange_values():
    shaped = [normal(*shape) for shape in ((), (0,), (2,), (2, 2), (2, 2, 12), (1, 1, 2, 2, 12))]
    dtypes = (torch.bool, torch.uint8, torch.int64, torch.complex64, torch.float8_e5m2fnuz)
    return [
        *(None, True, 0, -1, 2, 10**400, float("nan"), 1j, Fraction(1, 2), Fraction(10**400)),
        *("q", b"", [], [1, 2], (None,), {}, object(), torch.float8_e4m3fn, torch.float4_e2m1fn_x2),
        *(np.float32(2), np.int64(1), np.ones(2), np.ones(()), np.str_("rms")),
        *shaped,
        *(x.to(dtype) for x in (shaped[0], shaped[2], shaped[4]) for dtype in dtypes),
        *(x.to("meta") for x in shaped[2::2]),
        *(x.to_sparse() for x in shaped[2::2]),
        *(x.clone().requires_grad_() for x in shaped[::2]),
        torch.tensor([2**62, 0]),
        torch.tensor([-(2**63), 2**63 - 1]),
    ]


def arguments():
    positions, (q, k, v, k_out) = torch.tensor([5, 900]), normal(4, 2, 2, 12)
    q_out, k_cache, v_cache = torch.zeros(3, 2, 2, 12, dtype=torch.float8_e4m3fn)
    norm = QKNorm(normal(12), normal(12), q_bias=normal(12))
    write = KVWrite(torch.arange(2), k_cache, v, v_cache, 0.5, 0.5, 0.1, normal(12))
    given = {"positions": positions, "q": q, "k": k, "q_out": q_out, "k_out": k_out}
    given |= {"heads_first": False, "lengths": positions + 1, "q_scale": 2.0}
    given |= {"old": positions - 1, "dtype": torch.float32, "per_pair": False}
    return given | norm._asdict() | write._asdict() | dict.fromkeys(["norm", "write", "out"])


class Used(dict):
    """Notes which arguments a call takes."""

    def __init__(self, values):
        super().__init__(values)
        self.names = set()

    def __getitem__(self, name):
        self.names.add(name)
        return super().__getitem__(name)


def inputs(x):
    return x["positions"], x["q"], x["k"]


def options(x, write=True):
    found = {"norm": QKNorm(*(x[name] for name in QKNorm._fields))}
    found |= {"write": KVWrite(*(x[name] for name in KVWrite._fields))} if write else {}
    return found | {"heads_first": x["heads_first"], "lengths": x["lengths"]}


FIXED, LONG = Rotary(AWKWARD.replace(second_axes=None)), Rotary(STEPPED)
CALLS = {
    "new tensors": lambda x: LONG(*inputs(x), **options(x, write=False)),
    "in place": lambda x: FIXED.rotate_(*inputs(x), **options(x, write=False)),
    "with a write": lambda x: LONG.rotate_(*inputs(x), **options(x)),
    "into outputs": lambda x: FIXED(
        *inputs(x), out=(x["q_out"], x["k_out"]), q_scale=x["q_scale"], **options(x)
    ),
    "records": lambda x: FIXED(*inputs(x), norm=x["norm"], write=x["write"], out=x["out"]),
    "shift": lambda x: FIXED.shift_(
        x["old"], x["positions"], x["k"], slots=x["slots"], heads_first=x["heads_first"]
    ),
    "cos_sin": lambda x: LONG.cos_sin(x["positions"], dtype=x["dtype"], per_pair=x["per_pair"]),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_raw_error_and_no_write_before_a_refusal(name):
    call, used, faults = CALLS[name], Used(arguments()), []
    call(used)  # From now on, calls like this one skip the checks in Python.
    for argument in sorted(used.names):
        for value in strange_values():
            given = arguments()
            before = [(x, x.clone()) for x in given.values() if torch.is_tensor(x)]
            try:
                call(given | {argument: value})
            except Exception as error:
                untouched = all(torch.equal(bits(x), bits(old)) for x, old in before)
                if not (isinstance(error, RopeError) and untouched):
                    faults.append(f"{argument}={value!r:.40}: {error!r:.100}")
    assert not faults, "\n".join(faults)
