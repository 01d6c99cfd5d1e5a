"""The conformance kit: checks that prove a plugin against its vectors, and their recorder."""

from ropecore.testing.checks import CheckResult, check_plugin, conformance_tests
from ropecore.testing.inputs import grid_inputs, grid_prompts
from ropecore.testing.measure import measured
from ropecore.testing.recorder import declare_unproven, record, write_vectors
from ropecore.testing.reference import Axial, Reference
from ropecore.testing.rotation import Rotation
from ropecore.testing.transformers_reference import from_transformers

__all__ = [
    "Axial",
    "CheckResult",
    "Reference",
    "Rotation",
    "check_plugin",
    "conformance_tests",
    "declare_unproven",
    "from_transformers",
    "grid_inputs",
    "grid_prompts",
    "measured",
    "record",
    "write_vectors",
]
