"""MiniMax H3: text, keyframes or references, stereo audio, and then the video.

`audio_length` counts one channel's latents. `first_keyframe` and `last_keyframe` add a frame at an
end of the video. Further grids are references: images, or videos whose soundtracks have
`reference_audio_lengths`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ropecore import AxialBuilder, AxialInputs, Config, Names, Positions, PromptError, hookimpl

from .common import frame, rope_config

__all__ = ["axial_input_positions", "rope_config"]

NAMES = Names(__name__, "MiniMaxH3Transformer3DModel", verified="run")

_TICKS_PER_FRAME = 5 / 3
# Of every five latents, the first covers one frame and the others four.
_STARTS = np.array([0, 1, 5, 9, 13])
_FRAMES_PER_GROUP = 17


@hookimpl
def axial_input_positions(config: Config, inputs: AxialInputs) -> Positions:
    target, *references = inputs.grids()
    now: float = (text := inputs.integer("text_length"))
    first = inputs.integer("start_frame", 0)
    builder = AxialBuilder(inputs, axes=3)
    builder.run("text", text, step=(1, 0, 0))

    def add_audio(length: int, columns: Any) -> None:
        for side in (columns[0], columns[-1]):
            builder.run("audio", length, (now, 0, side), step=(1, 0, 0))

    sounds = inputs.integers(
        "reference_audio_lengths", [0] * len(references), count=len(references)
    )
    for grid, sound in zip(references, sounds, strict=True):
        if sound and grid.frames == 1:
            raise PromptError("reference_audio_lengths gives sound to an image.")
        rows, columns = frame(config, grid)
        add_audio(sound, columns)
        builder.grid(grid, (now + _ticks(grid.indices()[0]), rows, columns))
        now += 1 if grid.frames == 1 else max(sound, _ticks(grid.frames))

    rows, columns = frame(config, target)
    last = _ticks(first + target.frames) - _TICKS_PER_FRAME
    for name, time in (("first_keyframe", 0), ("last_keyframe", last)):
        if not references and inputs.flag(name, False):
            builder.grid(target._replace(frames=1), (now + time, rows, columns))
    add_audio(inputs.integer("audio_length"), columns)
    builder.grid(target, (now + _ticks(first + target.indices()[0]), rows, columns))
    return builder.build()


def _ticks(latents: ArrayLike) -> Any:
    """When each of these latents begins."""
    groups, places = np.divmod(latents, len(_STARTS))
    return (groups * _FRAMES_PER_GROUP + _STARTS[places]) * _TICKS_PER_FRAME
