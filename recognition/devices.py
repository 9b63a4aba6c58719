"""Selection of the device and the mixed-precision type, and configuration of the memory allocator."""

import ctypes
import os
import platform

import torch

from nirvis.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # mallopt parameters, from glibc's malloc.h


def select_device(requested_device: str) -> torch.device:
    """Return the device of this process. Under torchrun, each process gets its own GPU.

    Args:
        requested_device: "cpu", "cuda", "mps", or "auto" for the fastest available one.

    Raises:
        InputError: the device is unavailable, or there are more local processes than GPUs.
    """
    is_available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device_type = next(filter(is_available.get, is_available)) if requested_device == "auto" else requested_device
    if not is_available[device_type]:
        raise InputError(
            f"--device {device_type} is unavailable. Install the PyTorch build for your GPU, or use --device cpu."
        )
    if device_type != "cuda":
        return torch.device(device_type)
    local_rank, gpu_count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if local_rank >= gpu_count:
        raise InputError(f"LOCAL_RANK={local_rank} has no GPU. Lower --nproc-per-node to {gpu_count}.")
    torch.cuda.set_device(local_rank)
    return torch.device(device_type, local_rank)


def select_autocast_dtype(device: torch.device) -> torch.dtype:
    """Return the fastest type for mixed precision. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def select_memory_format(device: torch.device) -> torch.memory_format:
    """Return the layout of the weights and images for training on `device`."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def configure_allocator() -> None:
    """Make glibc retain freed memory. By default the kernel zeroes the pages of the activations again in each step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # glibc's upper limit on 64-bit systems
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 30)
