"""A small inference engine: chunked prefill and batched decode over a paged KV cache.

    python examples/engine.py [CONFIG]

Each step packs a few tokens of every request into one flat batch. Each layer then normalises q and
k, rotates them and writes the cache in one call. Nothing here depends on which model it is. The
network is a stand-in with random weights, so the tokens mean nothing, but they depend on every
position.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

import ropecore
from ropecore import KVWrite, MediaItem, QKNorm

PAGES, PAGE_SIZE = 256, 16


@dataclass
class Request:
    tokens: list[int]  # the conversation so far, with what has been generated
    media: Sequence[MediaItem] = ()
    new_tokens: int = 8
    logits: list[Tensor] = field(default_factory=list)  # one for each token generated in this turn
    computed: int = 0  # how many tokens the cache holds
    pages: list[int] = field(default_factory=list)

    def add_turn(self, tokens: Sequence[int], media: Sequence[MediaItem] = ()) -> None:
        """Go on with the cache as it is: later tokens never move earlier ones."""
        moved = [replace(item, offset=len(self.tokens) + item.offset) for item in media]
        self.tokens, self.media, self.logits = [*self.tokens, *tokens], [*self.media, *moved], []


def generate(
    model: ropecore.Model, network: "Network", requests: Sequence[Request], budget: int
) -> int:
    """Finish each request's turn, computing at most `budget` tokens a step. Count the steps."""
    if budget < 1 or not all(request.tokens for request in requests):
        raise ValueError("The budget must be at least 1, and every request needs a prompt.")
    # Positions are worked out once for each turn, and for the whole conversation.
    running = [(r, model.span_positions(r.tokens, r.media)) for r in requests]
    steps = 0
    while running := [(r, p) for r, p in running if len(r.logits) < r.new_tokens]:
        # Least work first, so that a long prompt does not hold up the requests that are decoding.
        running.sort(key=lambda entry: len(entry[0].tokens) - entry[0].computed)
        chunks, starts, stops, room = [], [], [], budget
        for request, _ in running:
            starts.append(request.computed)
            stops.append(min(len(request.tokens), request.computed + room))
            if tokens := request.tokens[starts[-1] : stops[-1]]:
                chunks.append((request, tokens))
                room -= len(tokens)

        ids = ropecore.step_positions([positions for _, positions in running], starts, stops)
        for (request, tokens), logits in zip(chunks, network.step(ids, chunks), strict=True):
            request.computed += len(tokens)
            if request.computed == len(request.tokens):
                request.logits.append(logits)
                request.tokens.append(int(logits.argmax()))
        steps += 1
    return steps


def score_drafts(
    model: ropecore.Model, network: "Network", request: Request, drafts: Sequence[tuple[int, int]]
) -> Tensor:
    """The logits after each node of a tree of guesses, for speculative decoding, in one pass.

    Node 0 is the request's last token. The others are `drafts`, each a (parent node, token).
    """
    tokens, visible = request.tokens[-1:], torch.eye(1 + len(drafts), dtype=torch.bool)
    for node, (parent, token) in enumerate(drafts, start=1):
        tokens.append(token)
        visible[node] |= visible[parent]
    depths = visible.sum(1) - 1  # Siblings share a depth, and so a position.
    ids = model.span_positions(request.tokens, request.media).at(request.computed + depths)
    return network.forward(ids, [(request, tokens)], [visible])


class Layer(NamedTuple):
    number: int  # the model's layer that it stands for
    rope: ropecore.Rotary
    norm: QKNorm
    to_qkv: Tensor
    to_out: Tensor
    k_cache: Tensor  # [pages, page size, heads, head_dim]
    v_cache: Tensor


Chunks = Sequence[tuple[Request, list[int]]]


class Network:
    """Attention layers with random weights, one of each kind in the model, and their caches."""

    HEADS, WIDTH, VOCABULARY = 2, 64, 256

    def __init__(self, model: ropecore.Model) -> None:
        self.model = model
        self.rng = torch.Generator().manual_seed(0)
        self.embedding = torch.randn(self.VOCABULARY, self.WIDTH, generator=self.rng)
        self.unembedding = torch.randn(self.WIDTH, self.VOCABULARY, generator=self.rng)
        kinds = model.layers or (None,)
        numbers = sorted({kinds.index(kind) for kind in kinds})
        self.layers = [self._layer(number) for number in [*numbers, 0]]
        self.free_pages = torch.randperm(PAGES, generator=self.rng).tolist()

    def _layer(self, number: int) -> Layer:
        # A layer without rotary gets the same fused step, from a spec that turns nothing.
        unrotated = ropecore.RotarySpec(head_dim=32, inv_freq=[0.0])
        rope = self.model.rotary(number) or ropecore.Rotary(unrotated)
        inner = self.HEADS * rope.head_dim
        norm = QKNorm(*(0.5 + torch.rand(2, rope.head_dim, generator=self.rng)))
        to_qkv = torch.randn(self.WIDTH, 3 * inner, generator=self.rng) * self.WIDTH**-0.5
        to_out = torch.randn(inner, self.WIDTH, generator=self.rng) * inner**-0.5
        caches = torch.zeros(2, PAGES, PAGE_SIZE, self.HEADS, rope.head_dim)
        return Layer(number, rope, norm, to_qkv, to_out, caches[0], caches[1])

    def step(self, positions: Tensor, chunks: Chunks) -> Tensor:
        """The logits after each chunk's last token. `positions` is `[axes, all tokens]`."""
        sizes = [len(tokens) for _, tokens in chunks]
        causal = [torch.ones(size, size, dtype=torch.bool).tril() for size in sizes]
        return self.forward(positions, chunks, causal)[torch.tensor(sizes).cumsum(0) - 1]

    def forward(self, positions: Tensor, chunks: Chunks, visible: Sequence[Tensor]) -> Tensor:
        """Every token's logits. `visible` says which tokens of its own chunk each one sees."""
        sizes = [len(tokens) for _, tokens in chunks]
        held = [self._slots(request, request.computed + len(tokens)) for request, tokens in chunks]
        slots = torch.cat([own[-size:] for own, size in zip(held, sizes, strict=True)])
        x = self.embedding[[token % self.VOCABULARY for _, tokens in chunks for token in tokens]]
        for layer in self.layers:
            q, k, v = (x @ layer.to_qkv).view(len(x), 3, self.HEADS, -1).unbind(1)
            write = KVWrite(slots, layer.k_cache, v, layer.v_cache)
            layer.rope.rotate_(positions, q, k, norm=layer.norm, write=write)
            if (scale := self.model.query_scale(positions, layer.number)) is not None:
                q *= scale.view(-1, 1, 1)
            parts = zip(q.split(sizes), held, visible, strict=True)
            x = x + torch.cat([attend(layer, *part) for part in parts]).flatten(1) @ layer.to_out
        return x @ self.unembedding

    def _slots(self, request: Request, length: int) -> Tensor:
        """Where in the cache a request's first `length` tokens lie."""
        while len(request.pages) * PAGE_SIZE < length:
            if not self.free_pages:
                raise MemoryError("The KV cache is full. Release the requests that have ended.")
            request.pages.append(self.free_pages.pop())
        tokens = torch.arange(length)
        return torch.tensor(request.pages)[tokens // PAGE_SIZE] * PAGE_SIZE + tokens % PAGE_SIZE

    def release(self, request: Request) -> None:
        self.free_pages += request.pages
        request.pages, request.computed = [], 0


def attend(layer: Layer, q: Tensor, slots: Tensor, visible: Tensor) -> Tensor:
    """Attention of one request's queries, `[T, H, D]`, over its slots, which end with theirs."""
    k, v = (cache.flatten(0, 1)[slots].transpose(0, 1) for cache in (layer.k_cache, layer.v_cache))
    mask = torch.nn.functional.pad(visible, (len(slots) - len(q), 0), value=True)
    scale = layer.rope.head_dim**-0.5 * layer.rope.spec.softmax_factor
    out = torch.nn.functional.scaled_dot_product_attention(
        q.transpose(0, 1), k, v, mask, scale=scale
    )
    return out.transpose(0, 1)


CONFIG = {
    "model_type": "qwen2_vl",
    "hidden_size": 128,
    "num_attention_heads": 4,
    "rope_theta": 10000.0,
    "rope_scaling": {"type": "mrope", "mrope_section": [4, 6, 6]},
}


def image(offset: int, height: int, width: int) -> MediaItem:
    # A processor gives the grid in patches. Here 2 x 2 of them make a token.
    grid = {"image_grid_thw": [1, 2 * height, 2 * width]}
    return MediaItem("image", offset, height * width, grid)


def sample_requests() -> list[Request]:
    return [
        Request([11, 12, 13]),
        Request([21, 22, *[0] * 24, 23, 24], [image(2, 4, 6)]),
        Request([31, *[0] * 6, 32, *[0] * 15, 33], [image(1, 3, 2), image(8, 3, 5)]),
        Request(list(range(40, 80)), new_tokens=4),
    ]


def main(source: Any = CONFIG) -> None:
    # Cached keys keep their rotation, so the frequencies must not change as a sequence grows.
    model = ropecore.load(source, fixed_length=PAGES * PAGE_SIZE)
    network, requests = Network(model), sample_requests()
    steps = generate(model, network, requests, budget=16)
    print(f"{model.architecture}: {len(requests)} requests in {steps} steps of up to 16 tokens")
    for request in requests:
        prompt, new = request.tokens[: -request.new_tokens], request.tokens[-request.new_tokens :]
        print(f"{len(prompt):3} prompt tokens, {len(request.media)} images -> {new}")

    request = requests[1]
    cached = request.computed
    request.add_turn([25, *[0] * 12, 26], [image(1, 3, 4)])
    generate(model, network, [request], budget=16)
    print(f"a second turn with a new image, after {cached} cached tokens: {request.tokens[-8:]}")
    logits = score_drafts(model, network, request, [(0, 51), (0, 52), (1, 53)])
    print(f"the best token after each node of a tree of drafts: {logits.argmax(1).tolist()}")
    for request in requests:
        network.release(request)


if __name__ == "__main__":
    main(*sys.argv[1:2])
