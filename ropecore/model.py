"""The loaded model: a frozen bundle of specs and a position rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from ropecore import identify
from ropecore.attention import AttentionSpec, rotary_for, unrotated
from ropecore.config.log import ReadLog
from ropecore.config.view import Config, Origin
from ropecore.errors import ConfigError, PluginError, PromptError, RopeError, check_format
from ropecore.layout import RopeLayout, layer_types, steps_of
from ropecore.plugin_system import resolver
from ropecore.plugin_system.hooks import Plugin
from ropecore.positions import batch, spans
from ropecore.positions.arrays import as_numbers
from ropecore.positions.axial import AxialInputs
from ropecore.positions.builder import PositionBuilder
from ropecore.positions.outputs import Outputs
from ropecore.positions.prompt import Prompt
from ropecore.positions.result import Positions, as_tensor
from ropecore.protocols import MediaItem
from ropecore.spec import RotarySpec

if TYPE_CHECKING:
    import torch

    from ropecore.rotary import Rotary

# The version of the state that a pickled model holds.
FORMAT = 1


class Model:
    """What `load` returns."""

    supports_mrope: ClassVar[bool] = False

    architecture: str
    """The architecture or model type by which the plugin was found."""
    context_length: int | None
    """The longest sequence that the model is set up for, scaling included, if the config says."""
    specs: Mapping[str, RotarySpec]
    layers: tuple[str | None, ...] | None
    """Each layer's spec name, or None where it has no rotary. None if the count is unknown."""
    defaults: Mapping[str, Any]
    """The values that came from the family's defaults, not from the config."""
    num_axes: int
    """The number of axes that its positions have."""

    _plugin: Plugin
    _config: Config
    _layout: RopeLayout
    _declared: RopeLayout | None  # the plugin's, with its query scales; None once unpickled
    _log: ReadLog  # what `load` read, for the diagnoses; pickles do not hold it

    def __init__(
        self, plugin: Plugin, config: Config, layout: RopeLayout, defaults: Mapping[str, Any]
    ) -> None:
        specs = {name: spec for name, spec in layout.specs.items() if spec is not None}
        layers = layout.layers and tuple(name if name in specs else None for name in layout.layers)
        axes = max((spec.num_axes for spec in specs.values()), default=1)
        vars(self).update(
            architecture=plugin.claim.name,
            context_length=layout.context_length,
            specs=MappingProxyType(specs),
            layers=layers,
            defaults=MappingProxyType(dict(sorted(defaults.items()))),
            num_axes=axes if self.supports_mrope or plugin.claim.capability == "axial" else 1,
            _plugin=plugin,
            _config=config,
            _layout=layout,
            _declared=layout,
        )

    def rotary(self, layer: int | str | None = None) -> Rotary | None:
        """The rotary layer for a layer index or spec name, or None where there is no rotary.

        Where all rotating layers share one spec, `layer` may be left out.
        """
        if (spec := self._spec(layer)) is None:
            return None
        steps = []
        with suppress(RopeError):  # A stored model rotates, whatever its plugin says today.
            steps = steps_of(self._declared or self._ask_plugin(), layer, self.architecture)
        return rotary_for(spec, [step for _, step in steps])

    def attention(self, layer: int | str | None = None) -> AttentionSpec | None:
        """A layer's whole step before attention, or None where it has no softmax attention.

        Where all layers with attention share one step, `layer` may be left out. A step that the
        plugin does not describe, or that cannot be expressed, is a `ConfigError`.
        """
        layout = self._declared or self._ask_plugin()
        steps = set()
        for name, step in steps_of(layout, layer, self.architecture):
            if isinstance(step, str):
                raise ConfigError(f"The attention of {self.architecture} is not served: {step}")
            if step is not None:
                spec = self.specs.get(name or "") or unrotated(step.head_dim, self.num_axes)
                steps.add(replace(step, spec=spec))
        if len(steps) > 1:
            raise ConfigError(f"The layers of {self.architecture} differ. Pass a layer index.")
        return next(iter(steps), None)

    def query_scale(self, positions: Any, layer: int | str | None = None) -> torch.Tensor | None:
        """What to multiply each token's q by, in float32, or None where the layer has none.

        The result has the token dimensions of `positions`, which are read as by `Rotary.cos_sin`.
        Of several axes, the first counts. `layer` is needed where layers differ.
        """
        import torch

        layout = self._declared or self._ask_plugin()
        types = layer_types(layout, layer, self.architecture)
        scale, *others = {layout.query_scales.get(name) for name in types}
        if others:
            raise ConfigError(
                f"The layers of {self.architecture} scale queries differently. Pass a layer index."
            )
        if scale is None:
            return None
        if not isinstance(positions, torch.Tensor):
            positions = as_tensor(as_numbers("positions", positions).astype(np.float64))
        has_axes = positions.ndim == 3 or (positions.ndim == 2 and self.num_axes > 1)
        return scale(positions[0] if has_axes else positions)

    def positions(self, input_ids: Any, **processor_outputs: Any) -> Positions:
        """The positions of one unpadded sequence, `[T]` or `[1, T]`."""
        return batch.sequence_positions(self._place, input_ids, processor_outputs, self.num_axes)

    def batch_positions(
        self,
        input_ids: Any,
        attention_mask: Any = None,
        *,
        cu_seqlens: Any = None,
        text_row: bool = False,
        **processor_outputs: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """`(ids [axes, B, T], deltas [B, 1])`, on the CPU, for `input_ids [B, T]`.

        Pads get 0, and deltas count unpadded tokens. Each document of a packed row restarts at 0:
        number them 1, 2, 3... in the mask, or give `cu_seqlens`, their bounds among the batch's
        unpadded tokens. `seq_idx`, `seq_lengths` and `position_ids` that restart are followed too.
        `text_row` puts each token's index in its document before the axes.
        """
        return batch.batch_positions(
            self._place,
            self.num_axes,
            input_ids,
            attention_mask,
            cu_seqlens,
            text_row,
            processor_outputs,
        )

    def span_positions(self, input_tokens: Any, mm_features: Iterable[MediaItem]) -> Positions:
        """The positions of one sequence whose media are explicit spans, in any order.

        Other tokens are text. A model with one axis counts all tokens alike.
        """
        return spans.span_positions(self._place, input_tokens, mm_features)

    def axial_positions(
        self, /, grid_thw: Any = None, *, layer: int | str | None = None, **inputs: Any
    ) -> Positions:
        """The positions of every token that a vision or diffusion attention sees, in its order.

        `grid_thw` holds `[frames, rows, columns]` for each image or video, in this attention's
        tokens. The other inputs are the model's own, such as `text_length`, `fps` or
        `start_frame`. `layer` is needed where layers place tokens differently.
        """
        if self._plugin.claim.capability != "axial":
            raise ConfigError(
                f"{self.architecture} places tokens by a prompt: use positions. For its vision "
                'tower, load it with part="vision".'
            )
        # The tokens of a layer that does not rotate are those of the others.
        names = self._names(layer) or self._names(None)
        if not names:
            raise ConfigError(f"{self.architecture} does not rotate with this config.")
        given = {"grid_thw": grid_thw, **inputs}
        first, *others = (self._place_axial(given, name) for name in names)
        if not all(np.array_equal(first._ids, other._ids) for other in others):
            raise self._layers_differ("place tokens", names)
        return first

    def _place_axial(self, given: Mapping[str, Any], name: str) -> Positions:
        who = f"{self.architecture}, in its {name!r} layers," if len(self.specs) > 1 else None
        inputs = AxialInputs(given, who or self.architecture)
        axes = self.specs[name].num_axes
        with np.errstate(all="ignore"):  # Positions that overflow are refused.
            positions = self._plugin.axial_positions(self._config, inputs, name, axes)
        inputs.check_all_read()  # for a plugin that has no builder do it
        return positions

    def _place(self, prompt: Prompt) -> Positions:
        if self.num_axes > 1:
            raise PromptError(
                f"{self.architecture} places tokens on {self.num_axes} axes by their grids, not by "
                "a prompt. Use axial_positions."
            )
        return PositionBuilder(prompt, axes=1).build()

    def _ask_plugin(self) -> RopeLayout:
        """Pickles hold no query scales or attention: like positions, they come from the plugin."""
        quiet = self._config._origin._replace(log=ReadLog())  # `load` has judged it already.
        layout = self._plugin.rope_config(Config(self._config._data, quiet))
        if layout.layers is None and self.layers is not None:  # as `load` counted them
            layout = replace(layout, layers=[next(iter(layout.specs))] * len(self.layers))
        vars(self)["_declared"] = layout
        return layout

    def _spec(self, layer: int | str | None) -> RotarySpec | None:
        used = {self.specs[name] for name in self._names(layer)}
        if len(used) > 1:
            raise self._layers_differ("rotate", self.specs)
        return next(iter(used), None)

    def _names(self, layer: int | str | None) -> list[str]:
        """The names of the specs that `layer` rotates with. None stands for all layers."""
        types = layer_types(self._layout, layer, self.architecture)
        return [name for name in types if name is not None and name in self.specs]

    def _layers_differ(self, action: str, names: Iterable[str]) -> ConfigError:
        return ConfigError(
            f"The layers of {self.architecture} {action} differently. Pass a layer index, or one "
            f"of {list(names)}."
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"Cannot change {name!r}: a loaded model is frozen. Call load again.")

    def __reduce__(self) -> tuple[Callable[[dict[str, Any]], Model], tuple[dict[str, Any]]]:
        state = {
            "format": FORMAT,
            "architecture": self.architecture,
            "source": self._config._origin.source,
            "config": self._config._data,
            "override": self._config._origin.override,
            "specs": dict(self._layout.specs),
            "layers": self._layout.layers,
            "context_length": self.context_length,
            "defaults": dict(self.defaults),
        }
        return restore, (state,)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.architecture}, specs {list(self.specs)}>"


class MRoPEModel(Model):
    """A loaded model with several position axes. It satisfies `SupportsMRoPE`."""

    supports_mrope: ClassVar[bool] = True

    def get_mrope_input_positions(
        self, input_tokens: Any, mm_features: Iterable[MediaItem]
    ) -> tuple[torch.Tensor, int | float]:
        """`(ids [axes, T], delta)` from explicit spans, in any order. Other tokens are text."""
        positions = self.span_positions(input_tokens, mm_features)
        return positions.ids, positions.delta

    def _place(self, prompt: Prompt) -> Positions:
        return self._plugin.positions(self._config, prompt, self.num_axes)


def create_model(
    plugin: Plugin, config: Config, layout: RopeLayout, defaults: Mapping[str, Any]
) -> Model:
    """A name that is declared as M-RoPE may have several axes. Its config decides if it does."""
    if plugin.claim.capability == "mrope":
        model = MRoPEModel(plugin, config, layout, defaults)
        if model.num_axes > 1 or _has_rule_for_one_axis(model):
            return model
    return Model(plugin, config, layout, defaults)


def _has_rule_for_one_axis(model: MRoPEModel) -> bool:
    """Whether the plugin itself places tokens on one axis, which an engine must then be told."""
    try:
        model._place(Prompt(np.zeros(0, np.int64), None, Outputs({})))
    except (ConfigError, PluginError):  # Its rule needs media keys, or gives more axes, or None.
        return False
    except PromptError:
        pass
    return True


def restore(state: dict[str, Any]) -> Model:
    """Open a pickled model. Stored pickles name this function, so it must stay here."""
    check_format("model", state["format"], FORMAT)
    plugin = resolver.plugin_for(state["architecture"])
    if plugin is None:
        raise PluginError(f"Install the plugin for {state['architecture']} to open this model.")
    part = identify.part_of(plugin, None)
    origin = Origin(
        state["source"], state["architecture"], state["override"], part=part, ignore=None
    )
    layout = RopeLayout(state["specs"], state["layers"], state["context_length"])
    model = create_model(plugin, Config(state["config"], origin), layout, state["defaults"])
    vars(model)["_declared"] = None
    return model
