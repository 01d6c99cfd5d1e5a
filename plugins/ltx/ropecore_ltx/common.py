"""What the models of this lineage share."""

import math

from ropecore import Attention, AttentionSpec, Config, ConfigError, RotarySpec

_MAX_WIDTH = 65_536  # the widest head that a spec can have


def row_spec(width: int, axes: int, base: float, split_heads: int | None = None) -> RotarySpec:
    """Axes take turns along the row, as frequencies rise from pi/2 to `base` times that.

    Spare pairs come first, and do not turn. Pairs are adjacent, or half inside `split_heads` heads.
    """
    steps, spare = divmod(width // 2, axes)
    if width % (2 * (split_heads or 1)) or not steps or width > _MAX_WIDTH:
        raise ConfigError(f"A row of {width} channels cannot be cut into pairs for {axes} axes.")
    ladder = [base ** (step / max(steps - 1, 1)) * math.pi / 2 for step in range(steps)]
    return RotarySpec(
        head_dim=width,
        inv_freq=[0.0] * spare + [each for each in ladder for _ in range(axes)],
        axes=[0] * spare + list(range(axes)) * steps,
        pairing="half" if split_heads else "adjacent",
        blocks=split_heads or 1,
    )


def row_step(eps: float, config: Config, spec: RotarySpec, prefix: str = "") -> AttentionSpec:
    """The norm spans the row, which is the spec's one head. The softmax takes the real heads."""
    heads = config.integer(f"{prefix}num_attention_heads", default=32)
    step = Attention(norm="rms", eps=eps, eps_key=None, scale=(spec.head_dim / heads) ** -0.5)
    return step.spec(config, spec)


def row_width(config: Config, head_dim: int, prefix: str = "") -> int:
    """`head_dim` is the model's default."""
    heads = config.integer(f"{prefix}num_attention_heads", default=32)
    return heads * config.integer(f"{prefix}attention_head_dim", default=head_dim)
