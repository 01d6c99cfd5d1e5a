"""`Job`: the arguments of one call of `record`, and what all references from transformers share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import transformers

from ropecore.testing import Reference

Json = dict[str, Any]

ORACLE = f"transformers {transformers.__version__}"


@dataclass(frozen=True)
class Job:
    name: str
    example: Callable[[], Json]  # Making one imports the model's config class.
    reference: Callable[[Json], Reference]
    configs: Mapping[str, Json] = field(default_factory=dict)
    unproven: Mapping[str, str] = field(default_factory=dict)
    scalings: Sequence[str] = ("yarn", "linear")
    oracle: str = ORACLE

    def options(self) -> Json:
        names = ("configs", "unproven", "scalings", "oracle")
        return {name: getattr(self, name) for name in names}


class KnownFault(Exception):
    """transformers misreads this config, and ropecore follows the checkpoints instead."""
