"""`watch` on sharded training, in two processes on this machine."""

import os
import subprocess
import sys
from datetime import timedelta


def test_fsdp2_and_zero_redundancy(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, __file__, (tmp_path / "store").as_uri()]
    ranks = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def main(store, rank):
    import torch
    from torch import distributed, nn
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.optim import ZeroRedundancyOptimizer

    import rmsproof

    torch.set_num_threads(1)
    distributed.init_process_group("gloo", store, timedelta(minutes=5), world_size=2, rank=rank)

    def trained(sharded, watching):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
        if sharded:
            optimizer = torch.optim.RMSprop(fully_shard(model).parameters())
        else:
            optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.RMSprop)
        watches = [rmsproof.watch(optimizer, model=model, **options) for options in watching]
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
        ends = [p.full_tensor() if sharded else p for p in model.parameters()]
        return ends, [watch.gathered() for watch in watches]

    for sharded in (True, False):
        ends, (right, wrong) = trained(sharded, [{}, {"lr": 0.02} if rank else {}])
        assert all(map(torch.equal, ends, trained(sharded, [])[0]))
        assert right.passed and right.updates == 3 * 31 and "lacks" not in str(right), right
        assert wrong.exit_status == 1 and wrong.first.tensor.startswith("rank 1, "), wrong
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
