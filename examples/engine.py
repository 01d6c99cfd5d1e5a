"""A small inference engine: chunked prefill and batched decode of text and image requests.

    python examples/engine.py [CONFIG]

Each step packs a few tokens of every request into one flat batch. The engine asks
`registry.supports_mrope` and nothing else about the model. The network is a stand-in with random
weights, so the tokens mean nothing, but they depend on every position.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

import ropecore
from ropecore import MediaItem, Positions, registry


@dataclass
class Request:
    tokens: list[int]  # the prompt, and then what has been generated
    media: Sequence[MediaItem] = ()
    new_tokens: int = 8
    logits: list[Tensor] = field(default_factory=list)  # one for each generated token
    computed: int = 0  # how many tokens the cache holds
    cache: dict[int, Tensor] = field(default_factory=dict)  # each layer's rotated keys and values


def generate(model: Any, network: "Network", requests: Sequence[Request], budget: int) -> int:
    """Finish the requests, computing at most `budget` tokens a step. Return the number of steps."""
    if budget < 1 or not all(request.tokens for request in requests):
        raise ValueError("The budget must be at least 1, and every request needs a prompt.")
    # Positions are worked out once for each request, and then only sliced.
    running = [(request, prompt_positions(model, request)) for request in requests]
    steps = 0
    while running := [(r, p) for r, p in running if len(r.logits) < r.new_tokens]:
        # Least work first, so that a long prompt does not hold up the requests that are decoding.
        running.sort(key=lambda entry: len(entry[0].tokens) - entry[0].computed)
        chunks, columns, room = [], [], budget
        for request, positions in running:
            start, stop = request.computed, min(len(request.tokens), request.computed + room)
            if start < stop:
                chunks.append((request, request.tokens[start:stop]))
                columns.append(positions.slice(start, stop))  # the same for prefill and decode
                room -= stop - start

        all_logits = network.step(torch.cat(columns, dim=1), chunks)
        for (request, tokens), logits in zip(chunks, all_logits, strict=True):
            request.computed += len(tokens)
            if request.computed == len(request.tokens):
                request.logits.append(logits)
                request.tokens.append(int(logits.argmax()))
        steps += 1
    return steps


def prompt_positions(model: Any, request: Request) -> Positions:
    if registry.supports_mrope(model.architecture):
        positions: Positions = model.span_positions(request.tokens, request.media)
    else:
        positions = model.positions(request.tokens)
    return positions


class Network:
    """Two attention layers with random weights, over a flat batch with a cache for each request."""

    HEADS, WIDTH, VOCABULARY = 2, 64, 256

    def __init__(self, model: ropecore.Model) -> None:
        rng = torch.Generator().manual_seed(0)
        self.embedding = torch.randn(self.VOCABULARY, self.WIDTH, generator=rng)
        self.unembedding = torch.randn(self.WIDTH, self.VOCABULARY, generator=rng)
        self.layers = []
        for spec in (list(model.specs.values()) * 2)[:2]:
            inner = self.HEADS * spec.head_dim
            to_qkv = torch.randn(self.WIDTH, 3 * inner, generator=rng) * self.WIDTH**-0.5
            to_out = torch.randn(inner, self.WIDTH, generator=rng) * inner**-0.5
            self.layers.append((ropecore.Rotary(spec), to_qkv, to_out))

    def step(self, positions: Tensor, chunks: Sequence[tuple[Request, list[int]]]) -> Tensor:
        """The logits after each chunk's last token. `positions` is `[axes, all tokens]`."""
        sizes = [len(tokens) for _, tokens in chunks]
        x = self.embedding[[token % self.VOCABULARY for _, tokens in chunks for token in tokens]]
        for layer, (rope, to_qkv, to_out) in enumerate(self.layers):
            qkv = (x @ to_qkv).view(len(x), 3, self.HEADS, rope.head_dim)
            rope.rotate_(positions, qkv[:, 0], qkv[:, 1])  # one call for the whole batch
            scale = rope.head_dim**-0.5 * rope.spec.softmax_factor
            parts = zip(chunks, qkv.split(sizes), strict=True)
            attended = [attend(own, request.cache, layer, scale) for (request, _), own in parts]
            x = x + torch.cat(attended).flatten(1) @ to_out
        return x[torch.tensor(sizes).cumsum(0) - 1] @ self.unembedding


def attend(qkv: Tensor, cache: dict[int, Tensor], layer: int, scale: float) -> Tensor:
    """Causal attention of one request's new tokens, `[T, 3, H, D]`, over its cache and them."""
    kv = cache[layer] = torch.cat([cache.get(layer, qkv[:0, 1:]), qkv[:, 1:]])
    visible = torch.ones(len(qkv), len(kv), dtype=torch.bool).tril(len(kv) - len(qkv))
    q, k, v = (x.transpose(0, 1) for x in (qkv[:, 0], kv[:, 0], kv[:, 1]))
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, visible, scale=scale)
    return out.transpose(0, 1)


CONFIG = {
    "model_type": "qwen2_vl",
    "hidden_size": 128,
    "num_attention_heads": 4,
    "rope_theta": 10000.0,
    "rope_scaling": {"type": "mrope", "mrope_section": [4, 6, 6]},
}


def sample_requests() -> list[Request]:
    def image(offset: int, height: int, width: int) -> MediaItem:
        # A processor gives the grid in patches. Here 2 x 2 of them make a token.
        grid = {"image_grid_thw": [1, 2 * height, 2 * width]}
        return MediaItem("image", offset, height * width, grid)

    return [
        Request([11, 12, 13]),
        Request([21, 22, *[0] * 24, 23, 24], [image(2, 4, 6)]),
        Request([31, *[0] * 6, 32, *[0] * 15, 33], [image(1, 3, 2), image(8, 3, 5)]),
        Request(list(range(40, 80)), new_tokens=4),
    ]


def main(source: Any = CONFIG) -> None:
    # Cached keys keep their rotation, so the frequencies must not change as a sequence grows.
    model = ropecore.load(source, fixed_length=4096)
    requests = sample_requests()
    steps = generate(model, Network(model), requests, budget=16)
    print(f"{model.architecture}: {len(requests)} requests in {steps} steps of up to 16 tokens")
    for request in requests:
        prompt, new = request.tokens[: -request.new_tokens], request.tokens[-request.new_tokens :]
        print(f"{len(prompt):3} prompt tokens, {len(request.media)} images -> {new}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
