"""Importing this module registers the operators' DTensor sharding rules.

A rotary layer does that when it first meets a DTensor, so only a program that calls an operator
without a layer, such as an exported one, has to.
"""

import ropecore.ops.routing
import ropecore.ops.sharding  # noqa: F401

__all__: list[str] = []
