"""What the kit and the command both make of an entry point's name."""

from ropecore.plugin_system import resolver


def name_and_part(name: str) -> tuple[str, str | None]:
    """The `architecture` and `part` for `load`. A part is named as in "model.vision"."""
    model, _, part = name.rpartition(".")
    is_part = model and any(claim.capability == "axial" for claim in resolver.winners(name))
    return (model, part) if is_part else (name, None)
