"""The rotation in float64 numpy, written from the spec's definition and sharing no kernel code."""

import numpy as np
import torch

# What float32 may lose in cos, sin and their products, relative to the size of a pair.
FLOAT32_ERROR = 5e-7


def rotate(spec, positions, x, heads_first=False, transpose=False):
    """x rotated, as a float64 CPU tensor. Takes every layout that a layer takes."""
    return _rotate(spec, positions, x, heads_first, transpose)[0]


def assert_rotated(got, spec, positions, x, heads_first=False, transpose=False):
    """`got` is the rotation of x, computed in float32 or better and rounded once to x's dtype."""
    assert (got.shape, got.dtype, got.device) == (x.shape, x.dtype, x.device)
    exact, size, angle = _rotate(spec, positions, x, heads_first, transpose)
    info = torch.finfo(x.dtype)
    arithmetic = size * ((1e-15 if x.dtype == torch.float64 else FLOAT32_ERROR) + 1e-15 * angle)
    binade = (exact.abs() + arithmetic).clamp(min=info.tiny).log2().floor().exp2()
    allowed = torch.where(size > 0, arithmetic + binade * info.eps / 2, 0)
    got = got.detach().cpu().double()
    wrong = ~((got - exact).abs() <= allowed)
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(
            f"{wrong.sum()} of {wrong.numel()} values are wrong. At {at}: {got[at]}, "
            f"not {exact[at]} within {allowed[at]:.3g}."
        )


def channels(spec):
    """The first and the second channel of each pair."""
    pair = np.arange(len(spec.inv_freq))
    if spec.pairing == "adjacent":
        return spec.offset + 2 * pair, spec.offset + 2 * pair + 1
    blocks = spec.offset + np.arange(2 * len(pair)).reshape(spec.blocks, 2, -1)
    return blocks[:, 0].ravel(), blocks[:, 1].ravel()


def _rotate(spec, positions, x, heads_first, transpose):
    """Each value's rotation, the size of its pair (0 if it is not rotated), and its angle."""
    data = x.detach().cpu().double().numpy()
    at = positions.cpu().double().numpy()
    if spec.depends_on_length and at.size:
        spec = spec.at_length(at.max() + 1)
    if x.dim() == 2:
        data = data.reshape(len(data), x.shape[1] // spec.head_dim, spec.head_dim)
    if heads_first:
        data = data.swapaxes(-2, -3)
    tokens = data.shape[:-2]
    at = np.broadcast_to(at, (spec.num_axes, *tokens))
    at = np.moveaxis(at, 0, -1)[..., None, :]
    angle_1 = at[..., list(spec.axes)] * np.array(spec.inv_freq)
    angle_2 = at[..., list(spec.second_axes or spec.axes)] * np.array(
        spec.second_inv_freq or spec.inv_freq
    )

    (a, b), (c, d) = (np.cos(angle_1), -np.sin(angle_1)), (np.sin(angle_2), np.cos(angle_2))
    if transpose:
        b, c = c, b
    first, second = channels(spec)
    x_1, x_2 = data[..., first] * spec.scale, data[..., second] * spec.scale
    out, size, angle = data.copy(), np.zeros_like(data), np.zeros_like(data)
    out[..., first], out[..., second] = a * x_1 + b * x_2, c * x_1 + d * x_2
    size[..., first] = size[..., second] = abs(x_1) + abs(x_2)
    angle[..., first] = angle[..., second] = np.maximum(abs(angle_1), abs(angle_2))
    arrays = (y.swapaxes(-2, -3) if heads_first else y for y in (out, size, angle))
    return tuple(torch.from_numpy(y.reshape(x.shape)) for y in arrays)
