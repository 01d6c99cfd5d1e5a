"""Record the vectors of the text models and draft heads that only the engines serve.

The answers come from the layers that vLLM or SGLang builds for the cases of tests/support/engines.
Run it in the environment of scripts/test_engine_models.sh, with ropecore installed and with tests/
and tests/hosts/vllm/site on PYTHONPATH.

Usage: python scripts/record/engine_models.py [MODULE ...]      (such as drafts/mtp)
"""

import multiprocessing
import os
import re
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from engine_disputes import STEP_KEYS, is_disputed, loads, steps_of, without_refused
from engine_gaps import ONLY_READ, POSITIONS, reason_for
from support.engines import draft_cases, text_cases

import ropecore
from ropecore.plugin_system import resolver
from ropecore.testing import Reference, declare_unproven, measured, record, write_vectors
from ropecore_tools.kit.gaps import find_gaps
from ropecore_tools.kit.subject import find_subject
from ropecore_tools.kit.variants import edited, text_section

ROOT = Path(__file__).parents[2]
ENGINES = {"vllm": "vLLM 0.36", "sglang": "SGLang 1.0.1"}
FRACTION = "partial_rotary_factor"
ORACLE = "{engine}'s {architecture}, built on a CPU"
# A sample holds the keys that may bear on a rotation. The engine also gets the rest of its case.
BEARS = re.compile(
    r"rope|rotary|neox|yarn|(?<!v_)head_dim|^hidden_size|^num_attention_heads|max_position_emb"
    r"|^num_(hidden_|nextn_predict_|)layers|^mtp_num_hidden|^layer_types|model_type|^text_config"
    r"|pattern$|^(position|full_attention)_layers|group_size|mixer_types|block_configs|^compress_r"
    r"|^position_embedding_type|^(scaling|extrapolation)_factor|^beta_|llama_4|temperature|global_attn|^index_topk"
    r"|sink_number|^(qk_nope_dim|v_head_dim|kv_lora_rank|sparse_(attention_)?config|dflash_config)$"
    r"|hybrid_layers|use_mla_nope|full_attention_type|dspark_target_layer_ids"
    rf"|{STEP_KEYS}"
)


def split(config):
    """The keys that bear on the rotation, and the others."""
    bearing = {key: value for key, value in config.items() if BEARS.search(key)}
    rest = {key: value for key, value in config.items() if key not in bearing}
    if "text_config" in config:
        bearing["text_config"], rest["text_config"] = split(config["text_config"])
    return bearing, rest


def joined(bearing, rest):
    config = rest | bearing
    if "text_config" in rest:
        config["text_config"] = joined(bearing.get("text_config", {}), rest["text_config"])
    return config


def layer(seen, rotates_last):
    def rotate(q, positions):
        tokens, heads, width = q.shape
        start = width - seen.head_dim if rotates_last else 0
        channels = slice(start, start + seen.head_dim)
        at = positions.reshape(-1, tokens).repeat_interleave(heads, dim=1)
        out = q.flatten(0, 1).clone()
        out[:, channels] = seen.rotate(at, out[:, channels].contiguous())
        return out.view_as(q)

    width = seen.whole_head or seen.head_dim
    return measured(rotate, width, axes=seen.num_axes, softmax_factor=seen.softmax_factor)


def reference(case, only_example, takes_fraction, config):
    from support.engines.observe import observe

    example, rest = split(case.config)
    if only_example and config != example:
        raise LookupError("Another case of these hooks is the one that is varied.")
    if not takes_fraction and str(config).count(FRACTION) > str(example).count(FRACTION):
        raise LookupError("The engines apply a fraction to any model. The plugin refuses it.")
    if reason := is_disputed(case, example, config):
        raise LookupError(reason)
    found = observe(replace(case, config=joined(config, rest)))
    # An attention that is sliced rotates its last channels. Of the indexers, only HY-V4's does.
    layers = [seen and layer(seen, rotates_last=True) for seen in found.layers]
    indexer = found.indexer and layer(found.indexer, case.architecture.startswith("HYV4"))
    text = found.config.get("text_config") or found.config

    def query_scale(index, positions):
        return found.query_scales[index](torch.tensor(positions))

    return Reference(
        layers,
        named={"indexer": indexer} if indexer else {},
        attention=steps_of(case, found),
        context_length=None if "'factor'" in str(config) else text.get("max_position_embeddings"),
        query_scale=query_scale if found.query_scales else None,
    )


def record_case(case, only_example):
    oracle = ORACLE.format(engine=ENGINES[case.engine], architecture=case.architecture)
    example = split(case.config)[0]
    with_fraction = edited(example, {(*text_section(example), FRACTION): 0.5})
    answers = partial(reference, case, only_example, loads(case.architecture, with_fraction))
    found = record(case.architecture, example, answers, oracle=oracle)
    for sample in found.samples:
        sample["name"] = sample["name"].replace(case.architecture, case.name, 1)
    return without_refused(found)


def vectors_of(architecture):
    package, module = resolver.owner(architecture).target.split(":")[0].split(".")[-2:]
    return (
        ROOT
        / "plugins"
        / package.removeprefix("ropecore_")
        / package
        / "vectors"
        / f"{module}.json"
    )


def chosen(path, modules):
    """A further name of a model that transformers has shares that model's vectors."""
    if modules:
        return f"{path.parents[2].name}/{path.stem}" in modules
    return not path.exists() or "built on a CPU" in path.read_text("utf-8")


def _richness(case):
    """SGLang builds faster, but only vLLM builds all the layers of an MTP head."""
    return len(split(case.config)[0]), case.method == "mtp", case.engine == "sglang"


def chosen_cases(modules):
    """Each case, and whether it is the one of its hooks that is varied: that with the most keys."""
    cases = text_cases.CASES + draft_cases.CASES
    cases = [case for case in cases if chosen(vectors_of(case.architecture), modules)]
    richest = {}
    for case in sorted(cases, key=_richness):
        richest[resolver.owner(case.architecture).target] = case.name
    return [(case, case.name in richest.values()) for case in cases]


def record_engine(engine, modules):
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1", HF_HUB_OFFLINE="1")
    return [
        (case.architecture, record_case(case, only_example=not is_varied))
        for case, is_varied in chosen_cases(modules)
        if case.engine == engine
    ]


def declared_gaps(architectures):
    """What the samples that have just been written leave unproven, each with its reason."""
    for name in {resolver.owner(name).target: name for name in architectures}.values():
        gaps = [gap for rule in find_subject(name, None).rules for gap in find_gaps(rule)]
        reasons = {"positions": POSITIONS} if ropecore.registry.supports_mrope(name) else {}
        gaps = [gap for gap in gaps if gap.what != "prompts"]
        reasons |= {gap.what: reason_for(name, gap) for gap in gaps}
        yield declare_unproven(name, **reasons)


def write(recordings, modules):
    files = defaultdict(list)
    for architecture, found in recordings:
        files[vectors_of(architecture)].append(found)
    for architecture, reason in ONLY_READ.items():
        if not modules or chosen(vectors_of(architecture), modules):
            files[vectors_of(architecture)].append(
                declare_unproven(architecture, everything=reason)
            )
    for path, found in files.items():
        samples = [sample for each in found for sample in each.samples]
        write_vectors(path, *found)
        write_vectors(path, *found, *declared_gaps(each["architecture"] for each in samples))
        print(path.relative_to(ROOT), len(samples), "samples")


def main(modules):
    recordings = []
    for engine in sorted({case.engine for case, _ in chosen_cases(modules)}):
        # The engines cannot share a process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            recordings += pool.submit(record_engine, engine, modules).result()
    write(recordings, modules)


if __name__ == "__main__":
    main(sys.argv[1:])
