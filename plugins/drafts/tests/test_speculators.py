import pytest

import ropecore

INNER = {"model_type": "qwen3", "head_dim": 32, "rope_theta": 777}
CONFIG = {"speculators_model_type": "dflash", "transformer_layer_config": INNER}


@pytest.mark.parametrize(
    "names",
    [
        {},
        {"architectures": ["DFlashDraftModel"]},
        {"architectures": ["ALaterSpeculator"]},
        {"model_type": "speculator_model"},
    ],
)
def test_it_is_read_from_its_section_whatever_it_names(names):
    spec = ropecore.load(CONFIG | names).specs["default"]
    assert (spec.head_dim, spec.scaling.base) == (32, 777)


def test_no_default_stands_in_for_the_section():
    with pytest.raises(ropecore.ConfigError, match="transformer_layer_config is missing"):
        ropecore.load({"architectures": ["Eagle3Speculator"]})
    with pytest.raises(ropecore.ConfigError, match="states its sizes as transformer_layer_config"):
        ropecore.load(
            {"transformer_layer_config": INNER | {"hidden_size": 8}}, architecture="llama"
        )
