"""`Refusal`: a model that is known, and cannot be served."""

from dataclasses import dataclass

from ropecore.config.view import Config
from ropecore.hookspecs import hookimpl
from ropecore.layout import RopeLayout


@dataclass(frozen=True, eq=False, kw_only=True)
class Refusal:
    """Raises "<name> is not supported: <reason>". The reason should say what to do instead."""

    reason: str

    @hookimpl
    def rope_config(self, config: Config) -> RopeLayout:
        raise config.error(config.architecture, f"is not supported: {self.reason}")
