"""Compiles a kernel on a processor that claims AMX, and counts the requests for permission."""

import torch

requests = []
torch.cpu._is_amx_tile_supported = lambda: True
torch.cpu._init_amx = lambda: requests.append(1)
torch.compile(lambda x: x.cos() + 3)(torch.arange(999.0))
print(len(requests))
