"""`GridModel`: a language model whose images and videos are grids on three axes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ropecore.config.view import Config
from ropecore.hookspecs import hookimpl
from ropecore.layout import RopeLayout
from ropecore.positions.arrays import Array
from ropecore.positions.grids import GridRule, grid_positions
from ropecore.positions.prompt import Prompt
from ropecore.positions.result import Positions


class HasRopeConfig(Protocol):
    def rope_config(self, config: Config) -> RopeLayout: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class GridModel:
    """Both hooks of a model that counts each grid from where the text before it ended."""

    text: HasRopeConfig
    """The language model: a `TextModel`, a `Wrapper`, or any object or module with that hook."""
    image_token_id: int
    video_token_id: int
    merge: int = 2
    """The default of `vision_config.spatial_merge_size`."""
    per_frame: bool = False
    """Whether each frame of a video is placed like an image, with text between frames."""
    extra_columns: int = 0
    """Tokens that end each row, such as a newline."""
    times: Callable[[Config, Prompt], Callable[[int, int], Array]] | None = None
    """Makes the `GridRule.times` of one prompt's videos."""

    @property
    def position_rule(self) -> tuple[object, ...]:
        """What two models must share to place tokens alike."""
        return self.merge, self.per_frame, self.extra_columns, self.times

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        return self.text.rope_config(config)

    @hookimpl
    def mrope_input_positions(self, config: Config, prompt: Prompt) -> Positions:
        merge = config.section("vision_config").integer("spatial_merge_size", default=self.merge)
        placeholders = {
            "image": config.integer("image_token_id", default=self.image_token_id, minimum=0),
            "video": config.integer("video_token_id", default=self.video_token_id, minimum=0),
        }
        times = self.times(config, prompt) if self.times else None
        video = ("video_grid_thw", merge, 1, self.per_frame, self.extra_columns, times)
        image = ("image_grid_thw", merge, 1, False, self.extra_columns, None)
        make = tuple.__new__  # Half the cost of the constructor, in every prompt.
        rules = {"image": make(GridRule, image), "video": make(GridRule, video)}
        return grid_positions(prompt, prompt.media(placeholders), rules)
