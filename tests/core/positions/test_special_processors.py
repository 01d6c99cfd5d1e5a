"""The whole output of transformers' processors, for the families with rules of their own.

The tokenizers are made here. So are the video processors, which would need torchvision.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.special_prompts import CONFIGS

import ropecore
from ropecore_tools.kit.transformers_positions import rope_index

transformers = pytest.importorskip("transformers", minversion="5.27")
pytest.importorskip("PIL")

WIDE, TALL = np.zeros((120, 260, 3), np.uint8), np.zeros((300, 100, 3), np.uint8)


@pytest.fixture(autouse=True)
def accept_any_part(monkeypatch):
    monkeypatch.setattr(
        transformers.ProcessorMixin, "check_argument_for_proper_class", lambda *_: None
    )


def tokenizer(**ids):
    """The token `name_token` is written `<name>`, and every other word is unknown."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    names = {f"{name}_token": f"<{name}>" for name in ids}
    vocabulary = {"<pad>": 0, "<unk>": 1, "\n": 198} | {f"<{k}>": v for k, v in ids.items()}
    core = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    bos = {"bos_token": names.pop("bos_token")} if "bos" in ids else {}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", extra_special_tokens=names, **bos
    )


def expect_agreement(family, output, want=None, **arguments):
    model = ropecore.load(CONFIGS[family])
    got, _ = model.batch_positions(**output)
    if want is None:
        want, _ = rope_index(CONFIGS[family])(**(arguments or output))
    real = output["attention_mask"].bool()
    assert not real.all()
    assert (want[0] != want[-1])[real].any()
    assert torch.equal(got[:, real], want[:, real])


class Videos(SimpleNamespace):
    def __call__(self, videos, **_):
        return {"video_grid_thw": np.array([[5, 4, 6]] * len(videos))}


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
@pytest.mark.parametrize(
    ("family", "name", "rate"),
    [("qwen2_5_omni", "Qwen2_5OmniProcessor", 25), ("qwen3_omni_moe", "Qwen3OmniMoeProcessor", 13)],
)
def test_omni(family, name, rate):
    words = tokenizer(
        image=151655,
        video=151656,
        audio=151646,
        vision_bos=151652,
        vision_eos=151653,
        audio_bos=151647,
        audio_eos=151648,
    )
    processor = getattr(transformers, name)(
        image_processor=transformers.Qwen2VLImageProcessorPil(),
        video_processor=Videos(merge_size=2, temporal_patch_size=2, model_input_names=[]),
        feature_extractor=transformers.WhisperFeatureExtractor(chunk_length=6),
        tokenizer=words,
    )
    output = processor(
        text=[
            "see <vision_bos><image><vision_eos> and <vision_bos><video><vision_eos> now",
            "plain text",
            "hear <audio_bos><audio><audio_eos> now",
        ],
        images=[WIDE],
        videos=[np.zeros((10, 56, 84, 3), np.uint8)],
        audio=[np.zeros(70_000, np.float32), np.zeros(9_000, np.float32)],
        audio_from_video_indices=[0, None],
        load_audio_from_video=True,
        position_id_per_seconds=rate,
        padding=True,
        return_tensors="pt",
    )
    names = ("input_ids", "attention_mask", "image_grid_thw", "video_grid_thw")
    expect_agreement(
        family,
        output,
        **{name: output[name] for name in names},
        use_audio_in_video=True,
        audio_seqlens=output["feature_attention_mask"].sum(-1),
        second_per_grids=output["video_second_per_grid"],
    )


@pytest.mark.parametrize("framed", [True, False])
def test_hunyuan_vl(framed):
    processor = transformers.HunYuanVLProcessor(
        transformers.HunYuanVLImageProcessorPil(min_pixels=1024, max_pixels=65536),
        tokenizer(image=120120, image_start=120118, image_end=120119),
        cat_extra_token=framed,
    )
    text = ["plain text", "read <image_start><image><image_end> and" * 2]
    expect_agreement("hunyuan_vl", processor([WIDE, TALL], text, return_tensors="pt"))


@pytest.mark.parametrize("mode", ["16x", "4x"])
def test_minicpmv(mode):
    words = tokenizer(
        image=50,
        video=51,
        image_start=60,
        image_end=61,
        slice_start=62,
        slice_end=63,
        image_id_start=64,
        image_id_end=65,
    )
    processor = transformers.MiniCPMV4_7Processor(
        transformers.MiniCPMV4_6ImageProcessorPil(scale_resolution=112, downsample_mode=mode),
        SimpleNamespace(slice_mode=True, downsample_mode=mode, model_input_names=[]),
        words,
    )
    output = processor([WIDE, TALL], ["see <image>\n now", "plain text", "<image> too"])
    assert len(output["target_sizes"]) > 2
    expect_agreement("minicpmv4_7", {**output, "downsample_mode": mode})


@pytest.mark.parametrize("images", [None, [WIDE, TALL]])
def test_glm_image(images):
    processor = transformers.GlmImageProcessor(
        transformers.GlmImageImageProcessorPil(patch_size=16, merge_size=1, temporal_patch_size=1),
        tokenizer(image=167855, bos=16384, end=16385, grid_bos=70, grid_eos=71),
    )
    source = "<bos><image><end>" if images else ""
    texts = [f"{source} a cat", f"{source} a very large cat"]
    output = processor(images, texts, padding=True, return_tensors="pt")
    reference = rope_index(CONFIGS["glm_image"])
    want, _ = reference(**output)
    model = ropecore.load(CONFIGS["glm_image"])
    real = output["attention_mask"].bool()
    assert torch.equal(model.batch_positions(**output)[0][:, real], want[:, real])

    alone = model.positions(**processor(images and images[1:], texts[1], return_tensors="pt"))
    future = reference.__self__._cached_decode_position_ids[1]
    assert torch.equal(alone.slice(len(alone), len(alone) + future.shape[1]), future)


class Pages(SimpleNamespace):
    def __call__(self, images, **_):
        return {"image_grid_hw": np.array([image.shape[:2] for image in images]) // 32}

    def fetch_images(self, images):
        return images


def test_neomme():
    processor = transformers.NeoMMEProcessor(
        Pages(model_input_names=[]), tokenizer(document=5, image=6, row=8)
    )
    text = ["<document><image>", "<document> plain text", "<document><image>"]
    output = processor([WIDE, TALL], text, padding=True, return_tensors="pt")
    assert "image_grid_hw" not in output
    expect_agreement("neomme", output, output["position_ids"])
