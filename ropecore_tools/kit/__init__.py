"""The conformance kit: checks that prove a plugin against its vectors, and their recorder."""

from ropecore_tools.kit.attention_probe import measured_attention
from ropecore_tools.kit.checks import CheckResult, check_plugin, conformance_tests
from ropecore_tools.kit.inputs import grid_inputs, grid_prompts
from ropecore_tools.kit.measure import measured
from ropecore_tools.kit.recorder import declare_unproven, record, write_vectors
from ropecore_tools.kit.reference import Axial, Reference
from ropecore_tools.kit.rotation import Rotation
from ropecore_tools.kit.transformers_reference import from_transformers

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
    "measured_attention",
    "record",
    "write_vectors",
]
