"""Runs a whole engine: `python engine.py MODEL_FOLDER REPORT_FILE`.

SGLang spawns its scheduler, which imports this file again and so records our calls there.
"""

import json
import os
import sys
from pathlib import Path

from support.sglang_stand_in import writing_forward
from support.tiny_checkpoints import CHUNK, requests, watch_rotations


def record(calls):
    from ropecore_hosts.engines.positions import Placer

    def write(call):
        with calls.open("a") as file:
            print(json.dumps(call), file=file)

    def watched(placer, tokens, items, place=Placer.place):
        result = place(placer, tokens, items)
        write({"placed": len(tokens)})
        return result

    watch_rotations(write)
    Placer.place = watched


def offer_the_write():
    """As on a GPU, attention leaves the cache to the rotary layer. Ours is compared with this."""
    from sglang.srt.layers.attention import fused_set_kv_buffer
    from sglang.srt.layers.rotary_embedding import RotaryEmbedding

    fused_set_kv_buffer.enable_fused_set_kv_buffer = lambda batch: True
    RotaryEmbedding._resolve_forward_method = writing_forward


def send_a_prompt_that_misfits(engine, text, image, sampling):
    """Its grid is spoiled after the processor ran, as by a client that sends its own features."""
    processor = engine.tokenizer_manager.mm_processor
    process = processor.process_mm_data_async

    async def spoiled(*args, **kwargs):
        output = await process(*args, **kwargs)
        item = output.mm_items[0]
        item.image_grid_thw = item.image_grid_thw + item.image_grid_thw.new_tensor([0, 2, 0])
        return output

    processor.process_mm_data_async = spoiled
    try:
        engine.generate(text, sampling, image_data=[image])
    except ValueError as error:
        return str(error)
    finally:
        del processor.process_mm_data_async
    return None


def main(folder, report, calls):
    from PIL import Image
    from sglang import Engine

    engine = Engine(
        model_path=folder,
        device="cpu",
        dtype="float32",
        attention_backend="torch_native",
        mm_attention_backend="sdpa",
        sampling_backend="pytorch",
        grammar_backend="none",
        disable_overlap_schedule=True,
        chunked_prefill_size=CHUNK,
        max_total_tokens=2048,
        max_running_requests=8,
        host="127.0.0.1",
        log_level="info",
    )
    try:
        calls.write_text("")  # The trials at the start are not steps.
        sampling = {"temperature": 0, "max_new_tokens": 6, "ignore_eos": True}
        found, refusal, prompts = {}, None, requests(Path(folder).name)
        prompts.pop("video", None)  # SGLang gets a video's timing only from a decoder.
        for key, (text, media) in prompts.items():
            output = engine.generate(
                text, sampling, image_data=media.get("image"), return_logprob=True
            )
            meta = output["meta_info"]
            found[key] = {
                "tokens": output["output_ids"],
                "logprob": sum(each[0] for each in meta["output_token_logprobs"]),
                "length": meta["prompt_tokens"],
                "cached": meta["cached_tokens"],
            }
        seen = [json.loads(line) for line in calls.read_text().splitlines()]
        if "image" in prompts and os.environ["ROPECORE_SGLANG"] == "1":
            text, image = prompts["image"][0], Image.new("RGB", (64, 64))
            refusal = send_a_prompt_that_misfits(engine, text, image, sampling)
            after = engine.generate(prompts["text"][0], sampling)["output_ids"]
            assert after == found["text"]["tokens"]
    finally:
        engine.shutdown()
    Path(report).write_text(json.dumps({"requests": found, "calls": seen, "refusal": refusal}))


if __name__ == "__main__":
    os.environ["CALLS_FILE"] = sys.argv[2] + ".calls"
    main(*sys.argv[1:], Path(os.environ["CALLS_FILE"]))
elif "CALLS_FILE" in os.environ:
    record(Path(os.environ["CALLS_FILE"]))
    if os.environ["OFFER_THE_WRITE"] == "1":
        offer_the_write()
