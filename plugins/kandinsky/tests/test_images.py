import pytest

import ropecore


def test_one_frame_of_an_images_size_warns_until_its_scale_is_given():
    model = ropecore.load({"_class_name": "Kandinsky5Transformer3DModel"})
    image = model.axial_positions([[1, 64, 64]], layer="video", scale_factor=(1, 1, 1))
    assert image.ids[:, -1].tolist() == [0, 63, 63]
    model.axial_positions([[2, 64, 64]], layer="video")
    with pytest.raises(ropecore.ConfigError, match=r"image model needs scale_factor=\(1, 1, 1\)"):
        model.axial_positions([[1, 64, 64]], layer="video")
