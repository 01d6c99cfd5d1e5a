"""Tiny diffusers models with random norms, and a batch for each, to be patched."""

import torch
from support.diffusion.probe import WIDTH, tiny

_AXES = {"attention_head_dim": 24, "axes_dims_rope": [4, 8, 12]}
_TWO = {"num_layers": 2, "out_channels": 4}


def _text(grid, length=7):
    """A batch of two, whose second prompt is padded."""
    mask = torch.arange(length) < torch.tensor([[length], [length - 3]])
    given = {"encoder_hidden_states": torch.randn(2, length, WIDTH) * mask[..., None]}
    return given | {"timestep": torch.rand(2)}, mask


def _ids(grid, axes=3):
    given, mask = _text(grid)
    ids = torch.cartesian_prod(*map(torch.arange, (*grid, 1)[:axes])).float()
    text_ids = torch.zeros(mask.shape[1], axes)
    text_ids[:, -1] = torch.arange(mask.shape[1])
    given |= {"img_ids": ids, "txt_ids": text_ids}
    return given | {"hidden_states": torch.randn(2, len(ids), 4)}, mask


def flux(grid):
    given, mask = _ids(grid)
    keep = torch.cat([mask, mask.new_ones(2, len(given["img_ids"]))], 1)[:, None, None]
    more = {"joint_attention_kwargs": {"attention_mask": keep}, "guidance": torch.rand(2)}
    return given | more | {"pooled_projections": torch.randn(2, WIDTH)}


def wan(grid):
    frames, rows, columns = grid
    return _text(grid)[0] | {"hidden_states": torch.randn(2, 4, frames, 2 * rows, 2 * columns)}


def qwen_image(grid):
    given, mask = _text(grid)
    shapes = [(1, *grid[1:]), (1, 2, 3)]
    x = torch.randn(2, grid[1] * grid[2] + 6, 4)
    return given | {
        "hidden_states": x,
        "encoder_hidden_states_mask": mask,
        "img_shapes": [shapes] * 2,
    }


def hunyuan(grid):
    more = {"pooled_projections": torch.randn(2, WIDTH), "guidance": torch.rand(2)}
    return wan(grid) | more | {"encoder_attention_mask": _text(grid)[1]}


HOSTS = {
    "flux": ("FluxTransformer2DModel", _AXES | _TWO | {"guidance_embeds": True}, flux),
    "wan": ("WanTransformer3DModel", _TWO | {"attention_head_dim": 16}, wan),
    "qwen_image": ("QwenImageTransformer2DModel", _AXES | _TWO | {"zero_cond_t": True}, qwen_image),
    "qwen_image_layered": (
        "QwenImageTransformer2DModel",
        _AXES | {"use_layer3d_rope": True, "use_additional_t_cond": True},
        lambda grid: qwen_image(grid) | {"additional_t_cond": torch.tensor([0, 1])},
    ),
    "flux2": (
        "Flux2Transformer2DModel",
        {"attention_head_dim": 24, "axes_dims_rope": [4, 8, 6, 6], "guidance_embeds": False},
        lambda grid: _ids(grid, 4)[0],
    ),
    "chroma": ("ChromaTransformer2DModel", _AXES, lambda grid: _ids(grid)[0]),
    "chronoedit": ("ChronoEditTransformer3DModel", {"attention_head_dim": 12}, wan),
    "hunyuan_video": (
        "HunyuanVideoTransformer3DModel",
        {"attention_head_dim": 24, "rope_axes_dim": [4, 8, 12]},
        hunyuan,
    ),
    "pan2": (
        "PAN2Transformer3DModel",
        {"attention_head_dim": 24, "rope_axes_dim": [4, 8, 12]},
        wan,
    ),
}


def host(name, **config):
    kind, defaults, _ = HOSTS[name]
    model = tiny(kind, **defaults | config)
    for key, weight in model.named_parameters():
        if "norm" in key and weight.dim() == 1:
            torch.nn.init.uniform_(weight, 0.5, 2.0)
    return model


def batch(name, grid=(2, 3, 5)):
    torch.manual_seed(1)
    return HOSTS[name][2](grid)


def results(model, inputs):
    """The output, and the gradients of the input and of every weight that has one."""
    model.zero_grad()
    x = inputs["hidden_states"].clone().requires_grad_()
    output = model(**inputs | {"hidden_states": x}).sample
    (output * torch.arange(output.numel()).view_as(output).sin()).sum().backward()
    gradients = {name: w.grad for name, w in model.named_parameters() if w.grad is not None}
    return {"output": output.detach(), "input": x.grad} | gradients
