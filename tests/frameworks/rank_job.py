"""One rank of two, which prints how many graphs it compiled. It may turn a setting on."""

import json
import operator
import sys

import torch
import torch._inductor.config_comms
from torch._dynamo.utils import counters
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
for setting in sys.argv[1:]:
    owner, _, name = setting.rpartition(".")
    assert not getattr(operator.attrgetter(owner)(torch), name)
    setattr(operator.attrgetter(owner)(torch), name, True)

torch.compile(lambda x: x @ x)(torch.ones(4, 4))
print(json.dumps(counters["inductor"]["fxgraph_cache_miss"]))
