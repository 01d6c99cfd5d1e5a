"""What the models of this lineage share."""

from ropecore import Config


def pair(config: Config, key: str, default: int = 1) -> tuple[int, int]:
    """The two sides that `key` lists."""
    sides = config.integers(key, default=(default, default), minimum=1)
    if len(sides) != 2:
        raise config.error(key, f"has {len(sides)} entries; it needs one for each of two sides.")
    return sides[0], sides[1]
