"""The optional check: a plugin against what the installed transformers answers for its samples."""

from dataclasses import replace

from ropecore.errors import ConfigError
from ropecore_hosts.patching.releases import Releases
from ropecore_tools.kit.compare import Failure, Skip, about, expect_positions
from ropecore_tools.kit.recorder import answers_of, sample_of
from ropecore_tools.kit.rotation_checks import expect_layout
from ropecore_tools.kit.step import expect_steps
from ropecore_tools.kit.subject import Subject
from ropecore_tools.kit.transformers_model import NoReference
from ropecore_tools.kit.transformers_positions import reference_positions
from ropecore_tools.kit.transformers_reference import from_transformers
from ropecore_tools.kit.vectors import Sample

# Earlier releases place video frames differently, and disagree with each other.
_RELEASES = Releases("transformers", "5.27", "5.27")


def transformers(subject: Subject) -> None:
    """Rotations, steps and positions agree with the installed transformers."""
    try:
        _RELEASES.require()
    except ConfigError as error:
        raise Skip(str(error)) from None
    samples, reasons = [sample for sample in subject.samples if not sample.calls], []
    for sample in samples:
        try:
            with about(sample.name):
                reasons += _compare(sample)
        except Failure as failure:
            raise Failure(str(failure).replace("the vectors have", "transformers has")) from None
    if len(reasons) == len(samples):
        raise Skip(f"transformers has no reference for it. {' '.join(reasons[:1])}")


def _compare(sample: Sample) -> list[str]:
    """Why transformers has no answer, if it has none."""
    model = sample.load()
    for case in sample.cases:
        if want := reference_positions(sample.config, case.input_ids, case.inputs, takes_all=True):
            with about(f"case {case.name}"):
                expect_positions(
                    model.positions(**case.arguments()).ids, want[0], "transformers has"
                )
    try:
        live = sample_of(sample, answers_of(from_transformers, sample.config, 0))
    except (NoReference, ConfigError) as reason:
        return [str(reason)]
    # transformers may count modules in place of attentions, and has no rule for the context.
    if len(model.layers or ()) != live.layer_count and len(set(live.specs.values())) == 1:
        live = replace(live, specs={None: live.specs[0]}, steps={})
    expect_layout(model, replace(live, context_length=None))
    expect_steps(model, live.steps)
    return []
