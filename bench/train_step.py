"""Trains models for a few steps on random data, and prints their times as lines of JSON.

It knows nothing of autotuned. It builds the models on the CPU, prints "ready", and then waits for a
line on standard input before each turn on the GPU, so that copies can take turns. A job's first turn
reports its first step, and each later one its steady steps.
"""

import argparse
import hashlib
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn


@dataclass
class Job:
    model: Any
    inputs: list[Any]  # used in turn
    loss: Callable[[Any, Any], Any] = lambda model, x: model(x).float().square().mean()
    autocast: bool = True
    channels_last: bool = False
    settings: dict[str, bool] = field(default_factory=dict)  # of torch.backends.cudnn
    compile_mode: str | None = None


def classifier(name: str, batch: int, **options: Any) -> Job:
    import torchvision

    labels = torch.randint(1000, (batch,))
    return Job(
        torchvision.models.get_model(name),
        [torch.randn(batch, 3, 224, 224)],
        lambda model, x: nn.functional.cross_entropy(model(x), labels.to(x.device)),
        **options,
    )


def gpt2(lengths: list[int], layers: int = 12) -> Job:
    import transformers

    config = transformers.GPT2Config(n_layer=layers, use_cache=False)
    inputs = [torch.randint(config.vocab_size, (8, length)) for length in lengths]
    return Job(transformers.GPT2LMHeadModel(config), inputs, lambda m, x: m(x, labels=x).loss)


def llama() -> Job:
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=8,
        num_attention_heads=16,
        num_key_value_heads=4,
        use_cache=False,
    )
    inputs = [torch.randint(config.vocab_size, (8, 1024))]
    return Job(transformers.LlamaForCausalLM(config), inputs, lambda m, x: m(x, labels=x).loss)


def small(conv: Any, shape: tuple[int, ...], **options: Any) -> Job:
    width = shape[1]
    layers = [conv(width, width, 3, padding=1), nn.ReLU(), conv(width, width, 3, groups=width)]
    return Job(nn.Sequential(*layers), [torch.randn(shape)], **options)


def perceptron(compile_mode: str) -> Job:
    layers = [nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1001)]
    return Job(nn.Sequential(*layers), [torch.randn(4096, 1024)], compile_mode=compile_mode)


BENCHMARK = {"benchmark": True}
JOBS: dict[str, Callable[[], Job]] = {
    "resnet50": lambda: classifier("resnet50", 128, channels_last=True, settings=BENCHMARK),
    "efficientnet_b0": lambda: classifier("efficientnet_b0", 128, channels_last=True),
    "gpt2": lambda: gpt2([1024]),
    "vit_b_16": lambda: classifier("vit_b_16", 64),
    "convnext_tiny": lambda: classifier("convnext_tiny", 64, channels_last=True),
    "llama": llama,
    "varying": lambda: gpt2([200, 333], layers=1),
    "nhwc": lambda: small(nn.Conv2d, (128, 128, 28, 28), channels_last=True, settings=BENCHMARK),
    "nchw_tf32": lambda: small(nn.Conv2d, (32, 64, 56, 56), autocast=False),
    "nchw_fp32": lambda: small(
        nn.Conv2d, (32, 64, 56, 56), autocast=False, settings={"allow_tf32": False, **BENCHMARK}
    ),
    "conv3d": lambda: small(nn.Conv3d, (4, 32, 16, 32, 32)),
    "compiled": lambda: perceptron("default"),
    "cuda_graphs": lambda: perceptron("reduce-overhead"),
}


def describe_gradients(model: Any) -> tuple[float, str]:
    flat = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    return flat.double().norm().item(), hashlib.sha256(flat.cpu().numpy()).hexdigest()[:16]


def train(job: Job, steps: int) -> Iterator[dict[str, Any]]:
    """Runs `steps` more steps each time that it is asked for a report."""
    layout = torch.channels_last if job.channels_last else torch.preserve_format
    model = job.model.to("cuda", memory_format=layout)
    inputs = itertools.cycle([x.to("cuda", memory_format=layout) for x in job.inputs])
    forward = torch.compile(model, mode=job.compile_mode) if job.compile_mode else model
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> tuple[Any, float, float]:
        """The loss, and the seconds until the host had queued the step and until it was done."""
        torch.cuda.synchronize()
        start = time.perf_counter()
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=job.autocast):
            loss = job.loss(forward, next(inputs))
        loss.backward()
        optimiser.step()
        queued = time.perf_counter()
        torch.cuda.synchronize()
        return loss, queued - start, time.perf_counter() - start

    loss, _, first = step()
    norm, digest = describe_gradients(model)
    for _ in range(steps - 1):
        step()
    yield {
        "loss": loss.item(),
        "gradient_norm": norm,
        "gradient_digest": digest,
        "first_step_s": first,
    }
    while True:
        step()  # the GPU has been another's
        times = [step()[1:] for _ in range(steps)]
        yield {"queued_s": [pair[0] for pair in times], "done_s": [pair[1] for pair in times]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--steps", type=int, default=6, help="in each turn")
    parser.add_argument("--turns", type=int, default=1, help="of each job")
    parser.add_argument("--deterministic", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(2)
    torch.manual_seed(0)
    jobs = {name: JOBS[name]() for name in options.jobs}
    print("ready", flush=True)
    torch.use_deterministic_algorithms(options.deterministic)
    for name, job in jobs.items():
        settings = {"enabled": True, "deterministic": options.deterministic, **job.settings}
        reports = train(job, options.steps)
        with torch.backends.cudnn.flags(**settings):
            for _ in range(options.turns):
                sys.stdin.readline()
                print(json.dumps({"job": name, **next(reports)}), flush=True)


if __name__ == "__main__":
    main()
