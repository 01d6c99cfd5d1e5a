"""Runs a whole engine: `python engine.py MODEL_FOLDER eager|compiled REPORT_FILE`."""

import contextlib
import json
import math
import sys
from pathlib import Path

import numpy as np
from PIL import Image

IMAGE, VIDEO = (f"<|vision_start|><|{name}_pad|><|vision_end|>" for name in ("image", "video"))
CHUNK = 32


class Watcher:
    """vLLM adds this to its worker, so that the test can look inside that process."""

    def start_watching(self):
        from support.kernel_runs import recorded_launches

        self.watching = contextlib.ExitStack()
        self.launches = self.watching.enter_context(recorded_launches())

    def stop_watching(self):
        self.watching.close()
        model = self.get_model()
        return {
            "class": type(model).__module__,
            "compiled": any(not getattr(m, "do_not_compile", True) for m in model.modules()),
            "launches": [math.prod(layouts.q.shape) for _, layouts in self.launches],
        }


def requests():
    random = np.random.default_rng(0)

    def pixels(*shape):
        return random.integers(256, size=(*shape, 3), dtype=np.uint8)

    def video(frames, *size):
        timing = {"fps": 2.0, "duration": frames / 2, "frames_indices": list(range(frames))}
        return pixels(frames, *size), timing | {
            "total_num_frames": frames,
            "do_sample_frames": False,
        }

    def words(count):
        return " ".join(f"w{index}" for index in random.integers(100, size=count))

    wide, tall, large = (Image.fromarray(pixels(*s)) for s in [(56, 112), (112, 56), (196, 224)])
    shared = f"{words(20)} {IMAGE} {words(30)}"
    prompts = {
        "text": (words(9), {}),
        "image": (f"{words(3)} {IMAGE} {words(4)}", {"image": wide}),
        "two images": (f"{IMAGE} {words(2)} {IMAGE} {words(2)}", {"image": [tall, wide]}),
        "video": (f"{words(2)} {VIDEO} {words(3)}", {"video": video(4, 56, 84)}),
        "both": (f"{VIDEO} {words(1)} {IMAGE} w1", {"video": video(6, 56, 56), "image": tall}),
        "chunked": (f"{words(10)} {IMAGE} {words(20)}", {"image": large}),
        "prefix": (f"{shared} {words(3)}", {"image": tall}),
        "prefix hit": (f"{shared} {words(5)} {IMAGE} w2", {"image": [tall, wide]}),
    }
    return {
        name: {"prompt": text, "multi_modal_data": data} for name, (text, data) in prompts.items()
    }


def main(folder, mode, report):
    from vllm import LLM, SamplingParams

    llm = LLM(
        model=folder,
        dtype="float32",
        enforce_eager=mode == "eager",
        max_model_len=256,
        max_num_batched_tokens=CHUNK * 2,
        long_prefill_token_threshold=CHUNK,
        max_num_seqs=8,
        block_size=32,
        enable_chunked_prefill=True,
        enable_prefix_caching=True,
        kv_cache_memory_bytes=2**24,
        skip_mm_profiling=True,
        kernel_config={"enable_jit_warmup": False},  # It fails on interpreted Triton kernels.
        limit_mm_per_prompt={"image": 2, "video": 1},
        worker_extension_cls="engine.Watcher",
    )
    llm.collective_rpc("start_watching")
    sampling = SamplingParams(temperature=0, max_tokens=6, ignore_eos=True, logprobs=0)
    *first, last = requests().items()
    found = {}
    for batch in (dict(first), dict([last])):
        outputs = llm.generate(list(batch.values()), sampling, use_tqdm=False)
        for name, output in zip(batch, outputs, strict=True):
            found[name] = {
                "tokens": list(output.outputs[0].token_ids),
                "logprob": output.outputs[0].cumulative_logprob,
                "length": len(output.prompt_token_ids),
                "cached": output.num_cached_tokens,
            }
    (worker,) = llm.collective_rpc("stop_watching")
    Path(report).write_text(json.dumps(worker | {"requests": found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
