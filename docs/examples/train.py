"""An ordinary PyTorch job, which knows nothing of autotuned: `atdb run -- python train.py`."""

import argparse
import time

import torch
from torch import nn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3)
    steps = parser.parse_args().steps
    model = nn.Sequential(
        nn.Conv2d(32, 64, 1),
        nn.ReLU(),
        nn.Conv2d(64, 64, 5, padding=2, groups=64),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(1024, 10001),
    ).to("cuda", memory_format=torch.channels_last)
    images = torch.randn(256, 32, 56, 56, device="cuda").to(memory_format=torch.channels_last)
    labels = torch.randint(10001, (256,), device="cuda")
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        start = time.perf_counter()
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        print(f"step {step}: loss {loss.item():.4f} in {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main()
