import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
model(torch.ones(8)).sum().backward()
if dist.get_rank() == 0:
    print("first step at", time.time())
dist.barrier()
dist.destroy_process_group()
