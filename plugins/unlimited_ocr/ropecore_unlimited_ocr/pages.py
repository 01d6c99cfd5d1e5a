"""Unlimited-OCR as it was released. `sparse_attention_config` marks the second version.

That version has two axes: a token's index within its page, and the page. Each page of the prompt
is a page marker and an image. After the last image, the k-th marker returns to page k, and goes
on from where that page ended.

So the positions of generated tokens depend on which of them are markers. Past the prompt, `slice`
stays on the current page; `delta` holds for the first axis only. When the model generates a
marker, ask again for the positions of all the tokens so far. The earlier ones do not move.
"""

import numpy as np

from ropecore import (
    Attention,
    Config,
    Names,
    Positions,
    Prompt,
    PromptError,
    RopeLayout,
    RotarySpec,
    head_size,
    hookimpl,
    layer_count,
    nested_layout,
    text_config,
    with_attention,
)

SECTION = "sparse_attention_config"
CONTEXT_LENGTH = 131072
FIRST_VERSION = ("unlimited-ocr", "UnlimitedOCRForCausalLM")  # The second has these names too.
INDEXER = "its router clips q and k after their norms, and has a learned class token."


@hookimpl
def rope_config(config: Config) -> RopeLayout:
    if config.get(SECTION) is None and config.architecture in FIRST_VERSION:
        return nested_layout(config.with_values(model_type="deepseek_vl_v2"))
    pages = config.section(SECTION)
    for key in ("sparse_main_rope_mode", "sparse_rope_mode"):
        if pages.string(key) != "page2d":
            raise pages.error(key, "must be 'page2d', the only mode that the engines serve.")
    if pages.integer("sparse_rope_page_span", default=0, minimum=0):
        raise pages.error("sparse_rope_page_span", "must be 0, as in the engines.")
    pages.integer("sparse_rope_page_mod", default=0, minimum=0)
    text = text_config(config, "language_config", "text_config")
    for section in (config, text):  # The language model's own rope keys have no effect.
        section.ignore("model_type", "qk_rope_head_dim", "qk_nope_head_dim", "rope_theta")
    head_dim = head_size(text.with_values(head_dim=None))
    index_dim = pages.integer("sparse_index_dim", maximum=head_dim)
    specs = {
        "default": _spec(pages, head_dim, "sparse_main_rope_tok_freq_mode", None),
        "indexer": _spec(pages, index_dim, "sparse_rope_tok_freq_mode", "resample"),
    }
    count = layer_count(text)
    length = config.integer("max_position_embeddings", default=CONTEXT_LENGTH)
    layout = RopeLayout(specs, ["default"] * count if count else None, length)
    return with_attention(text, layout, {"default": Attention(), "indexer": INDEXER})


def _spec(pages: Config, head_dim: int, mode_key: str, default_mode: str | None) -> RotarySpec:
    """The last pairs follow the page. The others' ladder is cut short, or spread over them."""
    # The engines have different defaults for this number and for the attention's mode.
    page_pairs = pages.integer("sparse_rope_page_pairs", maximum=head_dim // 2 - 1)
    token_pairs = head_dim // 2 - page_pairs
    mode = pages.string(mode_key, default=default_mode)
    if mode not in ("truncate", "resample"):
        raise pages.error(mode_key, "must be 'truncate' or 'resample'.")
    rungs = head_dim / 2 if mode == "truncate" else token_pairs
    token_base = pages.number("sparse_rope_tok_theta", default=10_000.0)
    page_base = pages.number("sparse_rope_page_theta", default=256.0)
    return RotarySpec(
        head_dim=head_dim,
        inv_freq=[token_base ** (-i / rungs) for i in range(token_pairs)]
        + [page_base ** (-i / page_pairs) for i in range(page_pairs)],
        axes=(0,) * token_pairs + (1,) * page_pairs,
    )


@hookimpl
def mrope_input_positions(config: Config, prompt: Prompt) -> Positions:
    pages = config.section(SECTION)
    markers = np.flatnonzero(prompt.token_ids == pages.integer("page_token_id", minimum=0))
    media = prompt.media({"image": pages.integer("image_token_id", default=128815, minimum=0)})
    end = media[-1].stop if media else 0
    count = int(markers.searchsorted(end))
    if media and not count:
        raise PromptError(
            f"The image at token {media[0].start} has no page marker before it. Write "
            "<PAGE><image> for each page."
        )
    if len(markers) and not media:
        raise PromptError(f"The page marker at token {markers[0]} has no image.")
    # A run of tokens on one page begins at 0, at each marker, and where the prompt's pages end.
    starts = np.concatenate([[0], markers[:count], [end], markers[count:]])
    page = np.concatenate(
        [np.arange(count + 1), np.arange(len(markers) - count + 1).clip(max=count)]
    )
    first = np.concatenate([np.zeros(count + 1, np.int64), np.diff(starts)[page[count + 1 :]]])
    if modulus := pages.integer("sparse_rope_page_mod", default=0, minimum=0):
        page %= modulus
    total = max(len(prompt), CONTEXT_LENGTH)
    ids = np.repeat([first - starts, page], np.diff(starts, append=total), axis=1)
    ids[0] += np.arange(total)
    after = total + int(first[-1] - starts[-1])
    return Positions(ids[:, : len(prompt)].copy(), after, ids[:, len(prompt) :], media)


NAMES = Names(
    __name__,
    *FIRST_VERSION,
    "UnlimitedOCRV2ForCausalLM UnlimitedOCR2TextForCausalLM",
    verified="run",
)
