"""Runs a whole engine: `python engine.py MODEL_FOLDER eager|compiled|piecewise REPORT_FILE`."""

import json
import os
import sys
from pathlib import Path

from support.tiny_checkpoints import CHUNK, requests, watch_rotations


class Watcher:
    """vLLM adds this to its worker, so that the test can look inside that process."""

    def start_watching(self):
        self.launches = []
        watch_rotations(self.launches.append)
        self.own_writes = 0
        for layer in self.vllm_config.compilation_config.static_forward_context.values():
            layer.impl.do_kv_cache_update = self.counted(layer.impl.do_kv_cache_update)

    def counted(self, write):
        def count(*args):
            self.own_writes += 1
            write(*args)

        return count

    def stop_watching(self):
        model = type(self.get_model()).__module__
        return {"class": model, "own_writes": self.own_writes, "launches": self.launches}


def compile_as_on_a_gpu():
    """With vLLM's own back end: IR ops, its passes, and a graph that is cut at each attention."""
    from vllm.platforms.cpu import CpuPlatform

    update = CpuPlatform.check_and_update_config

    def keep_the_mode(config):
        mode = config.compilation_config.mode
        update(config)
        config.compilation_config.mode = mode
        config.compilation_config.compile_sizes = []
        config.compilation_config.ir_enable_torch_wrap = True

    CpuPlatform.check_and_update_config = staticmethod(keep_the_mode)


def as_prompt(text, media):
    if (frames := media.get("video")) is not None:
        count = len(frames)
        timing = {"fps": 2.0, "duration": count / 2, "frames_indices": list(range(count))}
        media = {"video": (frames, timing | {"total_num_frames": count, "do_sample_frames": False})}
    return {"prompt": text, "multi_modal_data": media}


def send_a_prompt_that_misfits(llm, prompt, sampling):
    """Its grid is spoiled after the processor ran, as by a client that sends its own features."""
    from vllm.exceptions import VLLMValidationError

    (rendered,) = llm.renderer.render_cmpl([prompt])
    rendered["mm_kwargs"]["image"][0]["image_grid_thw"].data[1] += 2
    engine = llm.llm_engine
    try:
        engine.add_request("misfit", rendered, sampling)
        while engine.has_unfinished_requests():
            for output in engine.step():  # A core in another process answers in this way.
                return output.outputs[0].finish_reason
    except VLLMValidationError as error:
        assert not engine.has_unfinished_requests()
        return str(error)
    return None


def main(folder, mode, report):
    from PIL import Image
    from vllm import LLM, SamplingParams
    from vllm.model_executor.models import registry

    registry._run_in_subprocess = lambda inspect: inspect()  # test_start.py uses the real one.
    if mode == "piecewise":
        compile_as_on_a_gpu()
    name = Path(folder).name
    media = {"skip_mm_profiling": True, "limit_mm_per_prompt": {"image": 2, "video": 1}}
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
        kv_cache_memory_bytes=2**22,
        kernel_config={"enable_jit_warmup": False},  # It fails on interpreted Triton kernels.
        worker_extension_cls="engine.Watcher",
        **media if name == "qwen3_vl" else {},
    )
    llm.collective_rpc("start_watching")
    sampling = SamplingParams(temperature=0, max_tokens=6, ignore_eos=True, logprobs=0)
    *first, last = ((key, as_prompt(*request)) for key, request in requests(name).items())
    found, refusal = {}, None
    if name == "qwen3_vl" and os.environ["ROPECORE_VLLM"] == "1":
        prompt = as_prompt(requests(name)["image"][0], {"image": Image.new("RGB", (64, 64))})
        refusal = send_a_prompt_that_misfits(llm, prompt, sampling)
    for batch in (dict(first), dict([last])):
        outputs = llm.generate(list(batch.values()), sampling, use_tqdm=False)
        for key, output in zip(batch, outputs, strict=True):
            found[key] = {
                "tokens": list(output.outputs[0].token_ids),
                "logprob": output.outputs[0].cumulative_logprob,
                "length": len(output.prompt_token_ids),
                "cached": output.num_cached_tokens,
            }
    (worker,) = llm.collective_rpc("stop_watching")
    Path(report).write_text(json.dumps(worker | {"requests": found, "refusal": refusal}))


if __name__ == "__main__":
    main(*sys.argv[1:])
