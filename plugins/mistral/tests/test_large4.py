import pytest

import ropecore


@pytest.mark.parametrize("name", ["mistral_large4", "MistralLarge4ForCausalLM"])
def test_learned_frequencies_are_refused(name):
    with pytest.raises(ropecore.ConfigError, match="frequencies are learned"):
        ropecore.load({}, architecture=name)
