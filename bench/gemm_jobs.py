"""Jobs whose GEMMs are timed where they run. It knows nothing of autotuned.

It prints "ready" and waits for a line on standard input. It then builds the job on the GPU, warms it
up, and prints one line of JSON with the microseconds that each part takes in a step.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch import nn

Step = Callable[[], object]
Times = dict[str, float]
Timer = Callable[[], Times]

DEVICE = "cuda"
WARM_UP_S, TIMED_S = 1.0, 1.0  # long enough for the clock to settle under the job's own load
PROFILED_STEPS = 10
GEMM_OPERATORS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::_scaled_mm")

# Outputs and inputs of each linear layer in a block of an 8B model.
LAYERS_8B = {
    "qkv": (6144, 4096),
    "out": (4096, 4096),
    "gate_up": (28672, 4096),
    "down": (4096, 14336),
}


def repeat(step: Step, seconds: float) -> list[float]:
    """The microseconds of each run."""
    times: list[float] = []
    while sum(times) < seconds * 1e6 or len(times) < 3:
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
    return times


def whole_step(step: Step) -> Times:
    step()
    repeat(step, WARM_UP_S)
    return {"step": statistics.median(repeat(step, TIMED_S))}


def profiled_gemms(step: Step) -> Times:
    """By the operands' shapes. A GEMM's time is that of every kernel that its call launched."""
    step()
    repeat(step, WARM_UP_S)
    with torch.profiler.profile(record_shapes=True) as profile:
        for _ in range(PROFILED_STEPS):
            step()
        torch.cuda.synchronize()
    return {
        f"{row.key} {row.input_shapes[:3]}": row.self_device_time_total / PROFILED_STEPS
        for row in profile.key_averages(group_by_input_shape=True)
        if row.key in GEMM_OPERATORS
    }


def captured(step: Step) -> Step:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return lambda: (graph.replay(), step)  # the step holds the tensors that the graph reads


def training(model: Any, loss_of: Callable[[], Any]) -> Step:
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False):
            loss = loss_of()
        loss.backward()
        optimiser.step()

    return step


def llama() -> Timer:
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=5632,
        num_hidden_layers=6,
        num_attention_heads=16,
        num_key_value_heads=4,
        use_cache=False,
    )
    model = transformers.LlamaForCausalLM(config)
    tokens = torch.randint(config.vocab_size, (8, 2048))
    return partial(profiled_gemms, training(model, lambda: model(tokens, labels=tokens).loss))


def gpt2(in_graph: bool) -> Timer:
    config = transformers.GPT2Config(use_cache=False)
    model = transformers.GPT2LMHeadModel(config)
    tokens, positions = torch.randint(config.vocab_size, (8, 1024)), torch.arange(1024)

    def loss() -> Any:
        """The model's own forward pass builds an attention mask when it is being captured."""
        body = model.transformer
        hidden = body.drop(body.wte(tokens) + body.wpe(positions))
        for block in body.h:
            hidden = block(hidden)
        return model.loss_function(model.lm_head(body.ln_f(hidden)), tokens, config.vocab_size)

    step = training(model, loss)
    return partial(whole_step, captured(step) if in_graph else step)


def decoding(tokens: int) -> Timer:
    """Eight blocks, so that no weight is still in the cache at its next use."""
    operands = [
        (torch.randn(tokens, shape[1]).bfloat16(), torch.randn(shape).bfloat16())
        for shape in [*LAYERS_8B.values()] * 8
    ]
    return partial(whole_step, captured(lambda: [nn.functional.linear(x, w) for x, w in operands]))


def output_layer(tokens: int, vocabulary: int, bias: bool) -> Timer:
    """With its loss, and the same at the next multiple of 64."""
    hidden = torch.randn(tokens, 768).bfloat16().requires_grad_()
    labels = torch.randint(vocabulary, (tokens,))
    sizes = (vocabulary, -(-vocabulary // 64) * 64)
    layers = [nn.Linear(768, size, bias=bias).bfloat16() for size in sizes]

    def step() -> None:
        for layer in layers:
            layer.zero_grad()
            nn.functional.cross_entropy(layer(hidden).float(), labels).backward()

    def by_layer() -> Times:
        times = profiled_gemms(step)
        return {
            name: sum(us for gemm, us in times.items() if str(size) in gemm)
            for name, size in zip(("misaligned", "aligned"), sizes, strict=True)
        }

    return by_layer


def scaled_gemm(tokens: int, outputs: int, inputs: int, by_block: bool) -> Step:
    x, weight = (torch.randn(rows, inputs).to(torch.float8_e4m3fn) for rows in (tokens, outputs))
    scales = (
        (torch.rand(inputs // 128, tokens).t(), torch.rand(outputs // 128, inputs // 128).t())
        if by_block
        else (torch.rand(tokens, 1), torch.rand(1, outputs))
    )
    return lambda: torch._scaled_mm(
        x, weight.t(), *scales, out_dtype=torch.bfloat16, use_fast_accum=not by_block
    )


def fp8(by_block: bool) -> Timer:
    gemms = [
        scaled_gemm(tokens, *shape, by_block)
        for tokens in (64, 4096)
        for shape in LAYERS_8B.values()
    ]
    return partial(profiled_gemms, lambda: [gemm() for gemm in gemms])


JOBS: dict[str, Callable[[], Timer]] = {
    "llama": llama,
    **{f"decode_{tokens}": partial(decoding, tokens) for tokens in (1, 16, 64, 200)},
    "gpt2_output": lambda: output_layer(8192, 50257, bias=False),
    "bert_output": lambda: output_layer(16384, 30522, bias=True),
    "gpt2": lambda: gpt2(in_graph=False),
    "gpt2_graph": lambda: gpt2(in_graph=True),
    "fp8_row": lambda: fp8(by_block=False),
    "fp8_block": lambda: fp8(by_block=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("ready", flush=True)
    sys.stdin.readline()
    with torch.device(DEVICE):
        timer = JOBS[options.job]()
    print(json.dumps({"times_us": timer()}), flush=True)


if __name__ == "__main__":
    main()
