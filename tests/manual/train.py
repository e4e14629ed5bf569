"""The manual's training job: the tests' own, which calls the stand-in GPU as PyTorch would."""

import os

os.execv("build/tests/job", ["job", "linear", "attention"])
