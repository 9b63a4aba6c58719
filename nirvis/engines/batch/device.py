"""Selecting the Dr.Jit backend that the batch engine runs on."""

import atexit

import drjit as dr

from nirvis.config.spec import Device
from nirvis.errors import InputError


def check_backend(device: Device) -> bool:
    """Return True if the batch engine would run on a GPU, and False if on the CPU.

    Raises:
        InputError: `device` is "gpu" and there is none, or the CPU would be used and LLVM is missing.
    """
    if device != "cpu" and dr.has_backend(dr.JitBackend.CUDA):
        return True
    if device == "gpu":
        raise InputError(
            "device is gpu, but the batch engine finds no GPU. Install NVIDIA's driver, or use --device cpu."
        )
    if not dr.has_backend(dr.JitBackend.LLVM):
        raise InputError(
            "The batch engine needs an NVIDIA GPU, or LLVM 18 or later as a shared library. "
            "Run `apt install libllvm19` or `brew install llvm`, or set DRJIT_LIBLLVM_PATH to the library's file."
        )
    return False


def select_backend(device: Device) -> str:
    """Set Mitsuba's variant for `device`, and return "CPU" or "CUDA".

    Raises:
        InputError: As for `check_backend`, or `device` is "gpu" and the driver lacks OptiX.
    """
    import mitsuba as mi

    if check_backend(device):
        mi.set_variant("cuda_ad_rgb")
        try:
            mi.load_dict({"type": "scene"})  # initializes OptiX, which many containers do not receive from their host
        except RuntimeError as error:
            if device == "gpu":
                raise InputError(f"device is gpu, but NVIDIA's OptiX library cannot be used: {error}") from None
        else:
            return "CUDA"
    check_backend("cpu")
    mi.set_variant("llvm_ad_rgb")
    # With one thread, Dr.Jit has no worker to release its last buffers, and prints a warning at exit.
    atexit.register(dr.set_thread_count, 2)
    return "CPU"
