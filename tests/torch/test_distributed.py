"""DistributedDataParallel in two processes, which talk over loopback."""

import copy
import json
import os

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

from steppe.torch import _report
from train_distributed import Network


def count_graphs(recording):
    return len(json.loads(recording.explain().json)["sections"])


def train(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    alone, batches = Network(), torch.randn(2, 8, 512)
    model = DistributedDataParallel(copy.deepcopy(alone), bucket_cap_mb=1)
    graphs_before_exchange = []

    def exchange(group, bucket):
        graphs_before_exchange.append(count_graphs(recording))
        return allreduce_hook(group, bucket)

    model.register_comm_hook(None, exchange)
    run = torch.compile(model, backend="steppe", options={"fallback": "error"})
    # The buckets are settled in the second step.
    for _ in range(2):
        model.zero_grad()
        graphs_before_exchange.clear()
        loss = run(batches[rank]).square().mean()
        with _report.recording() as recording:
            loss.backward()
    alone(batches).square().mean().backward()
    torch.testing.assert_close([p.grad for p in model.parameters()], [p.grad for p in alone.parameters()])
    assert 0 < graphs_before_exchange[0] < count_graphs(recording)
    dist.destroy_process_group()


def test_gradients_are_averaged_while_the_backward_pass_goes_on(tmp_path):
    torch.multiprocessing.spawn(train, (tmp_path / "store",), nprocs=2)
