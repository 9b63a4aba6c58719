"""Data-parallel training under torchrun. Every process computes the loss of the global batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

from nirvis.errors import InputError

# The other processes wait in a collective while the main process validates, saves or evaluates a fold.
_COLLECTIVE_TIMEOUT = timedelta(hours=1)


@dataclass(frozen=True)
class DistributedContext:
    """This process's device and rank. The defaults describe training in a single process."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def get_local_rows(self, batch_size: int) -> slice:
        """Return this process's rows of a global batch."""
        if batch_size < 2 * self.world_size:  # batch normalization needs two images
            raise InputError(
                f"A batch of {batch_size} images is too small for {self.world_size} processes, which need 2 each. "
                "Start fewer processes."
            )
        return slice(batch_size * self.rank // self.world_size, batch_size * (self.rank + 1) // self.world_size)

    def gather_batch(self, local_rows: Tensor, batch_size: int) -> Tensor:
        """Return the global batch, assembled from every process's rows. Gradients flow to `local_rows` only."""
        if self.world_size == 1:
            return local_rows
        if local_rows.requires_grad:
            # DistributedDataParallel averages the processes' gradients, but the loss needs their sum.
            local_rows.register_hook(lambda gradient: gradient * self.world_size)
        batch = local_rows.new_zeros(batch_size, *local_rows.shape[1:])
        batch[self.get_local_rows(batch_size)] = local_rows
        distributed.all_reduce(batch.data)
        return batch

    def broadcast_object[T](self, value: T) -> T:
        """Return the main process's `value`, so that machines need no shared run directory."""
        objects = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]

    def wrap_network(self, network: nn.Module) -> nn.Module:
        """Return a module that shares the parameters of `network` and averages its gradients over all processes.

        On GPUs, batch statistics are also global. PyTorch has no SyncBatchNorm for CPUs.
        """
        if self.world_size == 1:
            return network
        if self.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(network)
        return nn.parallel.DistributedDataParallel(network)


@contextmanager
def init_distributed(device: torch.device) -> Iterator[DistributedContext]:
    """Join the process group if torchrun started several processes, and yield this process's context."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    device = device if device.type == "cuda" else torch.device("cpu")  # MPS has no collectives
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_COLLECTIVE_TIMEOUT)
    yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    distributed.barrier()
    distributed.destroy_process_group()
