"""One rank of two, which compiles the cutting of its own shard from a DTensor."""

import json
import sys

import torch
import torch.distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.distributed.init_process_group("fake", store=FakeStore(), rank=int(sys.argv[1]), world_size=2)
mesh = init_device_mesh("cpu", (2,))
whole = DTensor.from_local(torch.arange(4.0), mesh, [Replicate()])
shard = torch.compile(lambda x: x.redistribute(placements=[Shard(0)]) + 0)(whole)
print(json.dumps(shard.to_local().tolist()))
