"""Set-up of a process that renders."""

import os

# Environment variables that must be set before the process starts.
RENDER_ENVIRONMENT = {
    # NumPy and OpenCV sum in a different order on several threads, so pixels would depend on the core count.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    # By default glibc unmaps the denoiser's buffers after each image, and the kernel zeroes them again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


def silence_output() -> None:
    """Redirect file descriptors 1 and 2 to the null device. Blender logs from C, which bypasses `sys.stdout`."""
    with open(os.devnull, "w") as null_device:  # noqa: PTH123
        for descriptor in (1, 2):
            os.dup2(null_device.fileno(), descriptor)
