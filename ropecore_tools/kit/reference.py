"""`Reference`: what a model's own code says about one config."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from ropecore.attention import AttentionSpec
from ropecore_tools.kit.attention_probe import AttentionProbe
from ropecore_tools.kit.rotation import Rotation

Inputs = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Axial:
    """A layer of a vision tower or diffusion transformer.

    `rotate(q, **inputs)` takes `q [1, heads, head_dim]` in float32, which stands for every token,
    and the inputs of `axial_positions`. It gives `[tokens, heads, head_dim]`.
    """

    rotate: Callable[..., Any]
    head_dim: int
    _: KW_ONLY
    inputs: Sequence[Inputs] | None = None
    """In place of the reference's, for a layer that takes other inputs than the rest."""

    @classmethod
    def from_numbers(
        cls,
        rotation: Rotation,
        positions: Callable[..., Any],
        *,
        inputs: Sequence[Inputs] | None = None,
    ) -> Self:
        """The layer for a rotation, and a function from the inputs to `[axes, tokens]`."""

        def rotate(q: Any, **given: Any) -> Any:
            return rotation.rotate(q, positions(**given))

        return cls(rotate, rotation.head_dim, inputs=inputs)


# A function takes the length of the sequence. None is a layer with no rotary.
Layer = Rotation | Callable[[int], Rotation] | Axial | None
# Text says why no step expresses the layer. None is a layer with no softmax attention.
LayerStep = AttentionProbe | AttentionSpec | str | None


@dataclass(frozen=True)
class Reference:
    """The answers for one config. Layers that are one object are measured once."""

    layers: Sequence[Layer] | Layer
    """Every layer in order, or one for all of them where the model's code gives no count."""
    _: KW_ONLY
    named: Mapping[str, Layer] = field(default_factory=dict)
    """Rotations that are reached by the name of their spec, such as an indexer's. None: absent."""
    attention: Sequence[LayerStep] | LayerStep = ()
    """Each layer's step before attention, or one for all: see `measured_attention`."""
    named_attention: Mapping[str, LayerStep] = field(default_factory=dict)
    """The steps of the layers in `named`."""
    context_length: int | None = None
    """The maximum position. It is not recorded for a config to which a scaling was added."""
    query_scale: Callable[[int, list[int]], Any] | None = None
    """From a layer's index and positions to the factor on each query, or to None."""
    inputs: Sequence[Inputs] = ()
    """Prompts (see `grid_prompts`) or axial inputs (see `grid_inputs`), the richest first."""
    positions: Callable[..., Any] | None = None
    """For M-RoPE: from a prompt, as keywords, to `(positions [axes, tokens], delta or None)`.

    A third entry gives the first generated tokens' positions, if those are not plain text.
    """
