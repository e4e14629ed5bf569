"""Stands for a JAX job: finds plugins as JAX does, and then does with XLA_FLAGS as XLA does.

Arguments: jaxlib's version, the dump to leave, and what else to do.
"""

import importlib
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import types

version, dump, action = sys.argv[1:]
config = types.SimpleNamespace(jax_platforms=None, jax_compilation_cache_dir=action == "cache")
sys.modules["jax"] = types.SimpleNamespace(config=config)
sys.modules["jaxlib.version"] = types.SimpleNamespace(__version__=version)
sys.modules["jax_plugins.xla_cuda13"] = types.SimpleNamespace(__spec__=True)
if action == "full":
    shutil.disk_usage = lambda path: types.SimpleNamespace(free=4096)
for plugin in pkgutil.iter_modules(importlib.import_module("jax_plugins").__path__):
    importlib.import_module(f"jax_plugins.{plugin.name}").initialize()

flags = [flag.split("=", 1) for flag in os.environ.get("XLA_FLAGS", "").split()]
for name, value in flags:
    if name.endswith("_from") and value != "theirs":
        print(f"loads {os.path.getsize(value)}", flush=True)
    elif name.endswith("_to") and value != "theirs":
        print("dumps" if not os.path.exists(value) else "dumps over another's", flush=True)
        shutil.copy(dump, value)
    else:
        print(f"{name}={value}", flush=True)
if action == "child":
    subprocess.run([sys.executable, __file__, version, dump, "end"], check=True)
if action == "die":
    os.kill(os.getpid(), signal.SIGKILL)
