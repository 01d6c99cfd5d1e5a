import pytest

import ropecore

TEXT = {"hidden_size": 256, "num_attention_heads": 2, "head_dim": 64}


def test_glm4v_refuses_a_head_dim_that_its_code_does_not_read():
    config = {"model_type": "glm4v", "text_config": TEXT | {"partial_rotary_factor": 0.5}}
    with pytest.raises(ropecore.ConfigError, match="head_dim would be ignored"):
        ropecore.load(config)
    assert ropecore.load(config, ignore=["text_config.head_dim"]).rotary().head_dim == 128


def test_glm_ocr_reads_head_dim():
    assert ropecore.load({"model_type": "glm_ocr", "text_config": TEXT}).rotary().head_dim == 64
