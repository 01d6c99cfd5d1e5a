import pytest

import ropecore


@pytest.mark.parametrize(("written", "want"), [({}, 128), ({"head_dim": None}, 64)])
def test_heads_are_wider_than_the_hidden_size_implies_unless_head_dim_is_null(written, want):
    sections = {"mrope_section": [want // 4, want // 8, want // 8]}
    config = {"model_type": "paddleocr_vl", "rope_scaling": sections, **written}
    assert ropecore.load(config).rotary().spec.head_dim == want
