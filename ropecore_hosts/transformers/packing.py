"""Packs examples into one row, for the models and rows in which they are shown to stay apart."""

import copy
import os
import re
import reprlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from ropecore import ConfigError, PromptError, load
from ropecore_hosts.patching.modules import unwrapped
from ropecore_hosts.patching.stored import Stored
from ropecore_hosts.transformers import files
from ropecore_hosts.transformers.positions import TYPES
from ropecore_hosts.transformers.trial import plain_attributes
from ropecore_hosts.transformers.weightless import Weightless

_IGNORED = -100
_LOSS_MASKS = ("completion_mask", "assistant_masks")  # TRL's
_PER_TOKEN = re.compile(
    "|".join(("input_ids|labels|attention_mask|.*token_type_ids", *_LOSS_MASKS))
)
# An example's own marks of where documents start. The batch gets new ones.
_MARKS = re.compile("attention_mask|position_ids|seq_idx|seq_len(gth)?s|cu_seq.*|max_length_[qk]")
_PLACEHOLDERS = [f"{m}_token_{n}" for m in ("image", "video", "audio") for n in ("id", "index")]
_BOUNDS = {"return_seq_idx": True, "return_flash_attn_kwargs": True}
_PAD = "Pad the examples instead."

# Config keys that count tokens. The trial makes them small, and tries a row on each side of them.
_LENGTH_KEY = re.compile(r"(?!.*(layers|expert|group|moe)).*(chunk|window|topk|block_)")
_SHORT, _LONG = (3, 4), (37, 43)


class PackingCollator(Stored):
    """Joins examples into one row, whose logits equal those of the separate examples.

    `config` is the model, or its config, folder or Hub id. An example is what the model's processor
    gives for one document, with or without `labels`. `ignore` is as in `ropecore.load`, and
    `options` go to transformers' `DataCollatorWithFlattening`.

    Two documents are run through a copy of the model without weights. If one reaches the other, a
    `ConfigError` says so. A batch that the trial does not cover is a `PromptError`.
    """

    def __init__(self, config: Any, *, ignore: Sequence[str] = (), **options: Any) -> None:
        model = None
        if isinstance(config, nn.Module):
            model = unwrapped(config, transformers.PreTrainedModel, "transformers model")
            _refuse_adapters(config)
        self._model = load(model.config if model else config, ignore=ignore)
        self._limit: tuple[int, str] | None = None  # the longest row, and the key that sets it
        try:
            config = model.config if model else _parsed(config)
            twin, limit = _twin(config, model)
        except Exception as error:
            raise ConfigError(
                f"No copy of this model could be built to try packing on: {error!r:.300}. Pass the "
                f"loaded model in place of its config. {_PAD}"
            ) from error
        listed = map(config.to_dict().get, _PLACEHOLDERS)
        self._placeholders = [token for token in listed if isinstance(token, int)]
        for more in ({}, _BOUNDS):  # Recurrent layers find a document's start only from its bounds.
            try:
                self._flatten = transformers.DataCollatorWithFlattening(**options | more)
            except TypeError as error:
                raise ConfigError(
                    f"DataCollatorWithFlattening has no such option: {error}"
                ) from None
            if not (problem := self._leak(twin, _SHORT)):
                break
        if not problem and (problem := self._leak(twin, _LONG)) and limit:
            self._limit = limit
        elif problem:
            raise ConfigError(
                f"{type(twin).__name__} cannot be trained on packed rows here: {problem}. {_PAD} "
                "Recurrent layers can be packed on a GPU if their kernels, such as causal_conv1d, "
                "take the documents' bounds, and encoders with flash attention."
            )

    def __call__(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if not isinstance(examples, Iterable):
            raise PromptError(f"Pass a list of examples, not {reprlib.repr(examples)}.")
        documents = [self._document(index, each) for index, each in enumerate(examples)]
        if not any(len(each["input_ids"]) for each in documents):
            raise PromptError("There is nothing to pack: no example has any tokens.")
        batch = self._packed(documents)
        if len(documents) > 1 and (problem := self._uncovered(batch, documents)):
            raise PromptError(f"These examples cannot be packed: {problem}")
        return batch

    def _document(self, index: int, example: Mapping[str, Any]) -> dict[str, Tensor]:
        """Tensors, with no batch dimension and no padding."""
        document = _tensors(index, example)
        tokens = document["input_ids"]
        kept = document.get("attention_mask", torch.ones_like(tokens)) != 0
        if (self._positions(index, document)[0, 0, kept].diff() != 1).any():
            raise PromptError(
                f"Example {index} is packed already: its mask, position_ids or lengths mark "
                "several documents. Pass each as an example of its own."
            )
        document = {
            name: x[kept] if _PER_TOKEN.fullmatch(name) else x
            for name, x in document.items()
            if not _MARKS.fullmatch(name)
        }
        labels = _labels(index, document, self._placeholders)
        inputs = {name: x for name, x in document.items() if x.numel() and name not in _LOSS_MASKS}
        return inputs | {"input_ids": tokens[kept].long(), "labels": labels}

    def _packed(self, documents: list[dict[str, Tensor]]) -> dict[str, Any]:
        batch: dict[str, Any] = self._flatten(documents, return_tensors="pt")
        for name in dict.fromkeys(name for each in documents for name in each):
            if name not in ("input_ids", "labels"):
                batch[name] = _joined(name, documents)
        if self._model.supports_mrope:
            placed = [self._positions(index, each) for index, each in enumerate(documents)]
            ids = torch.cat(placed, dim=-1)
            batch["position_ids"] = ids.float() if ids.is_floating_point() else ids
        # With a cache, transformers lets each document attend to those before it.
        return batch | {"use_cache": False}

    def _uncovered(self, batch: dict[str, Any], documents: list[dict[str, Tensor]]) -> str | None:
        """Why the trial does not show that this row is right, if it does not."""
        model, sizes = self._model, [len(each["input_ids"]) for each in documents]
        if self._limit and sum(sizes) > self._limit[0]:
            return (
                f"in a row of more than {self._limit[0]} tokens ({self._limit[1]}), this model "
                f"treats a token by its place in the row. This one has {sum(sizes)}. Pack fewer."
            )
        for name, x in batch.items():
            is_type = name.endswith("token_type_ids") and not model.supports_mrope
            if "cross_attention" in name or (is_type and x.any()):
                return f"transformers builds a mask from {name}, and not by document. {_PAD}"
        places = torch.cat([torch.arange(size) for size in sizes])
        ids = batch["position_ids"][1:] if model.supports_mrope else places[None, None]
        lengths = {each.max().item() + 1 for each in ids.split(sizes, -1) if each.numel()}
        for spec in model.specs.values():
            if spec.at_length(min(lengths)) != spec.at_length(max(lengths)):
                return (
                    "this model's frequencies follow the longest document, and differ between "
                    f"{min(lengths)} and {max(lengths)} tokens. Batch those documents apart."
                )
        for layer in {name: i for i, name in enumerate(model.layers or ())}.values():
            own, in_row = (
                model.query_scale(x[None, None], layer) for x in (places, torch.arange(sum(sizes)))
            )
            if own is not None and in_row is not None and not torch.equal(own, in_row):
                first = int((own != in_row).flatten().nonzero()[0])
                return (
                    "this model's query scale may follow a token's place in the row, as Llama 4's "
                    f"does. Pack at most {first} tokens."
                )
        return None

    @torch.no_grad()
    def _leak(self, twin: Any, sizes: tuple[int, int]) -> str | None:
        """How two documents of these sizes affect each other in one row, if they do."""
        vocabulary = twin.config.get_text_config().vocab_size
        special = {
            x for name, x in twin.config.to_dict().items() if "_token_" in name and type(x) is int
        }
        words = torch.tensor([x for x in range(3, min(vocabulary, 99)) if x not in special])
        a, b, other_a, other_b = (
            words[(torch.arange(size) * 7 + start) % len(words)]
            for start, size in enumerate(sizes * 2)
        )

        def run(*texts: Tensor) -> Tensor:
            batch = self._packed([{"input_ids": x, "labels": x} for x in texts])
            batch = {k: x.to(twin.device) if isinstance(x, Tensor) else x for k, x in batch.items()}
            del batch["labels"]
            hidden: Tensor = twin(**batch)[0][0].float()
            return hidden

        try:
            both, alone = run(a, b), torch.cat([run(a), run(b)])
            beside_others = torch.cat([run(a, other_b)[: len(a)], run(other_a, b)[len(a) :]])
        except Exception as error:  # The model's own code may raise anything.
            return f"a trial run raised {error!r:.300}"
        # Rows of one shape round alike, so that comparison can be tight.
        eps = torch.finfo(twin.dtype).eps
        if not _is_close(both, beside_others, max(1e-4, 4 * eps)):
            return "in a trial run, one document's output depended on the other's tokens"
        if not _is_close(both, alone, max(1e-2, 32 * eps)):
            return "in a trial run, a document's output depended on its place in the row"
        return None

    def _positions(self, index: int, document: dict[str, Tensor]) -> Tensor:
        given: dict[str, Any] = {
            name: x[None] if _PER_TOKEN.fullmatch(name) else x for name, x in document.items()
        }
        try:
            return self._model.batch_positions(**given, text_row=True)[0]
        except PromptError as error:
            raise PromptError(f"Example {index}: {error}") from None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:  # Release 0.2 stored none.
            chunk = state.pop("_chunk")
            state |= {"format": 2, "_limit": chunk and (chunk, "attention_chunk_size")}
        super().__setstate__(state)


def _refuse_adapters(wrapped: nn.Module) -> None:
    """The trial's copy has no adapters, and these are the ones that treat a row as one text."""
    for state in map(vars, wrapped.modules()):
        for adapter in (state.get("peft_config") or state.get("_peft_config") or {}).values():
            if adapter.is_prompt_learning or getattr(adapter, "alora_invocation_tokens", None):
                raise ConfigError(
                    f"An adapter of this {type(adapter).__name__} starts once in each row, and not "
                    f"once in each document, so it cannot be trained on packed rows. {_PAD}"
                )


def _parsed(source: Any) -> Any:
    if isinstance(source, transformers.PreTrainedConfig):
        return source
    if isinstance(source, Mapping):
        return files.parsed(source)
    name, _, revision = (str(source), "", "") if os.path.exists(source) else source.partition("@")
    return transformers.AutoConfig.from_pretrained(
        name, revision=revision or None, trust_remote_code=False
    )


def _twin(config: Any, model: Any) -> tuple[Any, tuple[int, str] | None]:
    """A model with the user's device and kernels, and the least of its lengths, with its key."""
    config = copy.deepcopy(config)
    text = config.get_text_config()
    lengths = [(x, k) for k, x in vars(text).items() if type(x) is int and _LENGTH_KEY.match(k)]
    for value, key in lengths:
        setattr(text, key, min(value, 16 if "chunk" in key else 8))  # Kernels need 16 for a tile.
    kind = type(model.base_model) if model else transformers.MODEL_MAPPING[type(config)]
    dtype = torch.bfloat16 if "flash" in str(config._attn_implementation) else torch.float32
    with torch.device("meta"):
        built = kind._from_config(config, dtype=dtype)
    # The Trainer moves a model to the accelerator, if there is one.
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    twin = Weightless(
        model.device if model and model.device.type == device.type else device, dtype
    ).twin(built)
    if getattr(model, "use_kernels", False):
        twin.set_use_kernels(True)
    _skip_repeated_layers(twin, getattr(text, "layer_types", None) or [None])
    return twin.eval(), min((each for each in lengths if each[0] > 0), default=None)


def _skip_repeated_layers(twin: nn.Module, types: Sequence[Any]) -> None:
    """One layer of each kind shows what all do. The others hand on the last one's output."""
    kinds: set[str] = set()
    outputs: deque[Any] = deque(maxlen=1)
    for path, layer in twin.named_modules():
        stack, _, index = path.rpartition(".")
        if isinstance(layer, transformers.GradientCheckpointingLayer) and index.isdigit():
            parts = [(type(m), plain_attributes(m) | {"layer_idx": 0}) for m in layer.modules()]
            if (kind := repr((stack, types[int(index) % len(types)], parts))) in kinds:
                vars(layer)["forward"] = lambda *args, **kwargs: outputs[0]
            kinds.add(kind)
            layer.register_forward_hook(lambda module, args, output: outputs.append(output))


def _is_close(a: Tensor, b: Tensor, error: float) -> bool:
    return bool(((a - b).norm(dim=-1) <= error * a.norm(dim=-1)).all())


def _tensors(index: int, example: Mapping[str, Any]) -> dict[str, Tensor]:
    """Those with an entry for each token are flat."""
    document = {}
    for name, value in example.items() if isinstance(example, Mapping) else ():
        try:
            if value is not None:
                document[name] = torch.atleast_1d(torch.as_tensor(value))
        except (TypeError, ValueError, RuntimeError):
            raise PromptError(
                f"Example {index}: {name!r:.80} holds {reprlib.repr(value)}, which is no array of "
                "numbers. Keep only what the processor gives, and labels."
            ) from None
    if (tokens := document.get("input_ids")) is None or tokens.numel() != tokens.shape[-1]:
        raise PromptError(f"Example {index} needs the input_ids of one document, [T] or [1, T].")
    rows = list(filter(_PER_TOKEN.fullmatch, document))
    for name in rows:
        if document[name].numel() != tokens.numel():
            raise PromptError(f"Example {index}: {name} and input_ids differ in length.")
    return {n: x for n, x in document.items() if x.numel()} | {
        n: document[n].flatten() for n in rows
    }


def _labels(index: int, document: dict[str, Tensor], placeholders: list[int]) -> Tensor:
    ids, labels = document["input_ids"].long(), document.get("labels")
    # Nothing is learned from predicting a placeholder.
    skipped = torch.isin(ids, ids.new_tensor(placeholders)) | (document.get(TYPES, 0) != 0)
    for name in document.keys() & _LOSS_MASKS:
        skipped |= document[name] == 0
        if labels is not None and (labels[document[name] == 0] != _IGNORED).any():
            raise PromptError(f"Example {index} has labels where its {name} is 0. Keep only one.")
    return ids.masked_fill(skipped, _IGNORED) if labels is None else labels.long()


def _joined(name: str, documents: list[dict[str, Tensor]]) -> Tensor:
    if _PER_TOKEN.fullmatch(name):
        return torch.cat([each.get(name, each["input_ids"] * 0) for each in documents])[None]
    parts = [each[name] for each in documents if name in each]
    if len({part.shape[1:] for part in parts}) > 1:
        raise PromptError(f"The examples' {name} differ in shape, so they cannot be joined.")
    return torch.cat(parts)
