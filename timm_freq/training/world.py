"""The processes of a run: one, or those that torchrun started."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from timm.utils.distributed import init_distributed_device_so
from torch import Tensor

from timm_freq.runtime import resolve_device

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    """Every method is a collective: all ranks call it, in the same order."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def primary(self) -> bool:
        """Whether this is the one rank that writes and prints."""
        return self.rank == 0

    def sum(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, dist.ReduceOp.SUM) if self.size > 1 else list(values)

    def max(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, dist.ReduceOp.MAX) if self.size > 1 else list(values)

    @torch.no_grad()
    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor with its mean over the ranks, in one message."""
        if self.size > 1 and tensors:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape) / self.size)

    def agree(self, value: T) -> T:
        """The primary's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def wait(self) -> None:
        self.sum([0])

    def _reduce(self, values: Sequence[float], operation: dist.ReduceOp.RedOpType) -> list[float]:
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        dist.all_reduce(tensor, operation)
        return tensor.tolist()


@contextmanager
def joined_world(device_name: str) -> Iterator[World]:
    device = resolve_device(device_name)
    found = init_distributed_device_so(str(device))
    logger = logging.getLogger("timm_freq")
    level = logger.level
    if found["global_rank"] != 0:
        logger.setLevel(logging.ERROR)
    try:
        yield World(resolve_device(found["device"]), found["global_rank"], found["world_size"])
    finally:
        logger.setLevel(level)
        if found["distributed"]:
            dist.destroy_process_group()
