"""Checks that NVIDIA's driver and torch's build can use this machine's GPU."""

import shutil
import subprocess

import torch

# The oldest driver for each major version of CUDA.
_OLDEST_DRIVERS = {"12": 525, "13": 580}
REMEDY = (
    "In a container, set NVIDIA_VISIBLE_DEVICES=all, and on GKE also "
    "LD_LIBRARY_PATH=/usr/local/nvidia/lib64. With a driver older than 580, or a V100, install "
    "torch's cu126 build"
)


def num_usable_gpus() -> int:
    # `device_count` alone asks NVML, which also counts cards whose driver is too old for torch.
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def describe_gpu() -> str:
    """Names the GPU and its driver. Raises RuntimeError with the cause if torch cannot use it."""
    if not (cuda := torch.version.cuda):
        raise RuntimeError(f"torch {torch.__version__} is built without CUDA")
    driver = _driver_version()
    oldest = _OLDEST_DRIVERS.get(cuda.partition(".")[0], 0)
    if driver and int(driver.partition(".")[0]) < oldest:
        raise RuntimeError(f"the driver is {driver}, and torch's CUDA {cuda} needs {oldest}")
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch sees no GPU; the driver is {driver or 'not visible'}")
    torch.ones(1, device="cuda").item()
    gpu = torch.cuda.get_device_properties(0)
    return f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, driver {driver}, CUDA {cuda}"


def _driver_version() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    return None if done.returncode else done.stdout.partition("\n")[0].strip()
