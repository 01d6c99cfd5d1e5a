"""Tiny diffusers models, and what their own code does to a key."""

import random
from typing import NamedTuple

import torch
from support.diffusion import audio, controlnets, images, videos
from support.diffusion.probe import saved, tiny

import ropecore

FAMILIES = {**images.FAMILIES, **videos.FAMILIES, **audio.FAMILIES, **controlnets.FAMILIES}


class Trial(NamedTuple):
    config: dict
    layer: str | None
    inputs: dict
    head: torch.Tensor
    rotated: torch.Tensor


def inputs_for(name, layer, rng, config):
    inputs = FAMILIES[name].inputs(rng, config)
    if layer and "text" in layer:
        return {"text_length": rng.randint(1, 20)}
    if layer and "audio" in layer:
        # Speech is shared among the frames. Other audio has a clock of its own.
        frames = {"chunk_frames": inputs["grid_thw"][0][0]} if "S2V" in name else {}
        if "LTX2" in name and "start_frame" in inputs:
            frames["start_frame"] = inputs["start_frame"]
        return frames | {"audio_length": rng.randint(5, 30)}
    return inputs


def trials(name, seed):
    """For each of the class's layers: a random config and inputs, and the model's own answer."""
    rng, family = random.Random(f"{name} {seed}"), FAMILIES[name]
    model = tiny(name, **family.config(rng))
    config = saved(model)
    for layer in family.layers:
        inputs = inputs_for(name, layer, rng, config)
        head = torch.sin(1 + 0.37 * torch.arange(ropecore.load(config).rotary(layer).head_dim))
        yield Trial(config, layer, inputs, head, family.rotated(model, head, layer, **inputs))
