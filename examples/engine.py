"""A small inference engine: chunked prefill and batched decoding over a paged KV cache.

    python examples/engine.py MODEL PROMPT...

MODEL is a checkpoint's folder or Hub id. Each step packs a few tokens of every request into one
flat batch. transformers supplies the weights, the embeddings and the MLPs. The attention layers are
the engine's own, and take every rule between the projections and the softmax from ropecore.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import ropecore
from ropecore import KVWrite, MediaItem

PAGES, PAGE_SIZE = 256, 16
# The names that checkpoints give to the parts of an attention layer.
PARTS = {
    "q": "q_proj",
    "k": "k_proj",
    "v": "v_proj",
    "qkv": "qkv_proj",
    "out": "o_proj out_proj dense",
    "q_norm": "q_norm q_layernorm query_layernorm",
    "k_norm": "k_norm k_layernorm key_layernorm",
    "q_down": "q_a_proj",
    "q_down_norm": "q_a_layernorm",
    "q_up": "q_b_proj",
    "latent": "kv_a_proj_with_mqa",
    "v_norm": "v_norm kv_a_layernorm",
    "kv_up": "kv_b_proj",
}


@dataclass
class Request:
    tokens: list[int]  # the conversation so far, with what has been generated
    media: Sequence[MediaItem] = ()
    new_tokens: int = 8
    logits: list[Tensor] = field(default_factory=list)  # one for each token generated in this turn
    computed: int = 0  # how many tokens the cache holds
    rotated_for: int = 0  # the sequence's length when the last of them were rotated
    pages: list[int] = field(default_factory=list)

    def add_turn(self, tokens: Sequence[int], media: Sequence[MediaItem] = ()) -> None:
        """Go on with the cache as it is."""
        moved = [replace(item, offset=len(self.tokens) + item.offset) for item in media]
        self.tokens, self.media, self.logits = [*self.tokens, *tokens], [*self.media, *moved], []


class Chunk(NamedTuple):
    """One request's share of a step."""

    request: Request
    tokens: list[int]
    visible: Tensor  # which of these tokens each of them sees


class Batch(NamedTuple):
    """What all layers share in one step."""

    positions: Tensor  # [axes, tokens]
    lengths: Tensor  # for each token, the length of its own request
    slots: Tensor  # where each token goes in the cache
    held: list[Tensor]  # for each chunk, the slots of its request so far
    visible: list[Tensor]


class Attention(nn.Module):
    """One layer, from its projections to its output, for any model."""

    def __init__(self, stock: nn.Module, engine: "Engine", earlier: Sequence["Attention"]) -> None:
        super().__init__()
        role = {name: part for part, names in PARTS.items() for name in names.split()}
        known = {role[name]: each for name, each in stock.named_children() if name in role}
        self.parts = nn.ModuleDict(known)
        if unknown := [n for n, _ in stock.named_parameters() if n.split(".")[0] not in role]:
            raise NotImplementedError(f"This engine has no use for the weight {unknown[0]}.")
        self.engine, self.index = engine, stock.layer_idx
        self.step = engine.model.attention(self.index)
        names = (name.split("_") for name in self.step.norm_parameters)  # such as q_weight
        weights = {f"{side}_{kind}": getattr(known[f"{side}_norm"], kind) for side, kind in names}
        self.norm = self.step.qk_norm(**weights)
        self.v_weight = getattr(known.get("v_norm"), "weight", None)

        # Windows and soft caps belong to the attention kernel, and so to the engine.
        config, types = stock.config, getattr(stock.config, "layer_types", None)
        is_full = types and types[self.index] != "sliding_attention"
        self.window = None if is_full else getattr(config, "sliding_window", None)
        self.cap = getattr(stock, "attn_logit_softcapping", None)
        self.heads = config.num_attention_heads

        size, out = self.step.rotary.head_dim, known["out"].weight
        if "latent" in known:  # One head, which holds the latent and then the rotated key.
            self.cache = out.new_zeros(1, PAGES, PAGE_SIZE, 1, known["latent"].out_features)
        elif "qkv" in known:
            kv_heads = (known["qkv"].out_features // size - self.heads) // 2
            self.cache = out.new_zeros(2, PAGES, PAGE_SIZE, kv_heads, size)
        elif "k" in known:
            self.cache = out.new_zeros(2, PAGES, PAGE_SIZE, known["k"].out_features // size, size)
        else:  # It attends to the keys of the last layer of its kind.
            self.cache = next(e.cache for e in reversed(earlier) if e.window == self.window)

    def forward(self, hidden_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, None]:
        attend = self.latent_heads if "latent" in self.parts else self.plain_heads
        return self.parts["out"](attend(hidden_states[0]).flatten(1))[None], None

    def plain_heads(self, x: Tensor) -> Tensor:
        def project(part: str) -> Tensor | None:
            if part not in self.parts:
                return None
            y = self.parts[part](x).unflatten(1, (-1, self.step.rotary.head_dim))
            return y if self.step.clip is None else y.clamp(-self.step.clip, self.step.clip)

        if (qkv := project("qkv")) is None:
            q, k, v = map(project, "qkv")
        else:
            q, k, v = qkv.tensor_split([self.heads, self.heads + self.cache.shape[3]], dim=1)
        self.before_attention(q, k, k if v is None else v, *self.cache)
        return self.attend(q, *self.cache)

    def latent_heads(self, x: Tensor) -> Tensor:
        parts, size, (cache,) = self.parts, self.step.rotary.head_dim, self.cache
        q = (
            parts["q"](x)
            if "q" in parts
            else parts["q_up"](parts["q_down_norm"](parts["q_down"](x)))
        )
        q_plain, q_rotated = q.unflatten(1, (self.heads, -1)).tensor_split([-size], dim=2)
        latent, k = parts["latent"](x)[:, None].tensor_split([-size], dim=2)
        self.before_attention(q_rotated, k, latent, cache[..., -size:], cache[..., :-size])
        # Fold the keys' projection into q, and apply the values' after the attention.
        up = parts["kv_up"].weight.unflatten(0, (self.heads, -1))
        k_up, v_up = up.tensor_split([q_plain.shape[2]], dim=1)
        q = torch.cat([torch.einsum("thd,hdl->thl", q_plain, k_up), q_rotated], 2)
        return torch.einsum("thl,hdl->thd", self.attend(q, cache, cache[..., :-size]), v_up)

    def before_attention(
        self, q: Tensor, k: Tensor | None, v: Tensor | None, k_cache: Tensor, v_cache: Tensor
    ) -> None:
        """Normalise, rotate and store, in one call. q changes in place, and k goes to the cache."""
        batch, step, write = self.engine.batch, self.step, None
        if k is not None:
            v_norm = {"v_norm_eps": step.v_norm_eps, "v_weight": self.v_weight}
            write = KVWrite(batch.slots, k_cache, v, v_cache, **v_norm)
        step.rotary(
            batch.positions, q, k, norm=self.norm, write=write, out=(q, None), lengths=batch.lengths
        )

    def attend(self, q: Tensor, k_cache: Tensor, v_cache: Tensor) -> Tensor:
        batch, results = self.engine.batch, []
        if (scale := self.engine.model.query_scale(batch.positions, self.index)) is not None:
            q = q * scale.view(-1, 1, 1).to(q.dtype)
        chunks = q.split([len(visible) for visible in batch.visible])
        for own, slots, visible in zip(chunks, batch.held, batch.visible, strict=True):
            k, v = (cache.flatten(0, 1)[slots] for cache in (k_cache, v_cache))
            grouped = own.unflatten(1, (k.shape[1], -1))
            scores = torch.einsum("tgnd,sgd->gnts", grouped, k) * self.step.softmax_scale
            if self.cap:
                scores = self.cap * (scores / self.cap).tanh()
            mask = nn.functional.pad(visible, (len(slots) - len(own), 0), value=True)
            if self.window:
                mask &= mask.flip(1).cumsum(1).flip(1) <= self.window
            weights = scores.masked_fill(~mask, -torch.inf).softmax(-1)
            results.append(torch.einsum("gnts,sgd->tgnd", weights, v).flatten(1, 2))
        return torch.cat(results)


class Engine:
    """Takes over a loaded transformers model."""

    batch: Batch

    def __init__(self, network: Any) -> None:
        self.network, self.model = network.eval(), ropecore.load(network.config)
        self.free_pages = list(range(PAGES))
        layers: list[Attention] = []
        for block in network.get_decoder().layers:
            block.self_attn = Attention(block.self_attn, self, layers)
            layers.append(block.self_attn)

    def generate(self, requests: Sequence[Request], budget: int) -> int:
        """Finish each request's turn, computing about `budget` tokens a step. Count the steps."""
        if budget < 1 or not all(request.tokens for request in requests):
            raise ValueError("The budget must be at least 1, and every request needs a prompt.")
        # Positions are worked out once for each turn, and for the whole conversation.
        running = [(r, self.model.span_positions(r.tokens, r.media)) for r in requests]
        steps = 0
        while running := [(r, p) for r, p in running if len(r.logits) < r.new_tokens]:
            # Least work first, so that a long prompt does not hold up the others' decoding.
            running.sort(key=lambda entry: len(entry[0].tokens) - entry[0].computed)
            chunks, starts, stops, room = [], [], [], budget
            for request, _ in running:
                self._drop_stale_keys(request)
                starts.append(request.computed)
                stops.append(_chunk_end(request, max(room, 0)))
                if tokens := request.tokens[starts[-1] : stops[-1]]:
                    causal = torch.ones(len(tokens), len(tokens), dtype=torch.bool).tril()
                    chunks.append(Chunk(request, tokens, causal))
                    room -= len(tokens)

            ids = ropecore.step_positions([positions for _, positions in running], starts, stops)
            each = self._forward(ids, chunks).split([len(chunk.tokens) for chunk in chunks])
            for (request, tokens, _), logits in zip(chunks, each, strict=True):
                request.computed += len(tokens)
                if request.computed == len(request.tokens):
                    request.logits.append(logits[-1])
                    request.tokens.append(int(logits[-1].argmax()))
            steps += 1
        return steps

    def score_drafts(self, request: Request, drafts: Sequence[tuple[int, int]]) -> Tensor:
        """The logits after each node of a tree of guesses, for speculative decoding, in one pass.

        Node 0 is the request's last token. The others are `drafts`, each a (parent node, token).
        """
        tokens, visible = request.tokens[-1:], torch.eye(1 + len(drafts), dtype=torch.bool)
        for node, (parent, token) in enumerate(drafts, start=1):
            tokens.append(token)
            visible[node] |= visible[parent]
        depths = visible.sum(1) - 1  # Siblings share a depth, and so a position.
        ids = self.model.span_positions(request.tokens, request.media).at(request.computed + depths)
        return self._forward(ids, [Chunk(request, tokens, visible)])

    def release(self, request: Request) -> None:
        self.free_pages += request.pages
        request.pages, request.computed = [], 0

    def _drop_stale_keys(self, request: Request) -> None:
        """Past a step in the frequencies, as LongRoPE has, a sequence is prefilled again."""
        steps = (step.above for spec in self.model.specs.values() for step in spec.steps)
        if any(request.rotated_for <= above < len(request.tokens) for above in steps):
            request.computed = 0
        request.rotated_for = len(request.tokens)

    @torch.no_grad()
    def _forward(self, positions: Tensor, chunks: Sequence[Chunk]) -> Tensor:
        held = [self._slots(r, r.computed + len(tokens)) for r, tokens, _ in chunks]
        slots = torch.cat([own[c.request.computed :] for own, c in zip(held, chunks, strict=True)])
        lengths = torch.tensor([len(r.tokens) for r, tokens, _ in chunks for _ in tokens])
        self.batch = Batch(positions, lengths, slots, held, [chunk.visible for chunk in chunks])
        media = [
            item.data
            for request, tokens, _ in chunks
            for item in request.media
            if 0 <= item.offset - request.computed < len(tokens)
        ]
        names = {name for data in media for name in data}
        inputs = {name: torch.cat([data[name] for data in media if name in data]) for name in names}
        tokens = torch.tensor([[token for chunk in chunks for token in chunk.tokens]])
        unused = torch.arange(tokens.shape[1])[None]  # Otherwise transformers works out its own.
        return self.network(tokens, position_ids=unused, use_cache=False, **inputs).logits[0]

    def _slots(self, request: Request, length: int) -> Tensor:
        """Where in the cache a request's first `length` tokens lie."""
        while len(request.pages) * PAGE_SIZE < length:
            if not self.free_pages:
                raise MemoryError("The KV cache is full. Release the requests that have ended.")
            request.pages.append(self.free_pages.pop())
        tokens = torch.arange(length)
        return torch.tensor(request.pages)[tokens // PAGE_SIZE] * PAGE_SIZE + tokens % PAGE_SIZE


def _chunk_end(request: Request, room: int) -> int:
    """An image is encoded whole, so a chunk that begins one takes all of it."""
    stop = min(len(request.tokens), request.computed + room)
    return max([stop, *(m.offset + m.length for m in request.media if m.offset < stop)])


def main(source: str, *prompts: str) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    engine = Engine(AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32))
    requests = [Request(tokenizer.encode(prompt), new_tokens=24) for prompt in prompts]
    steps = engine.generate(requests, budget=16)
    print(f"{engine.model.architecture}: {len(requests)} requests in {steps} steps")
    for request in requests:
        print(repr(tokenizer.decode(request.tokens)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
