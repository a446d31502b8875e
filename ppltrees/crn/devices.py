"""Arrays on their way to the processor or a GPU."""

import numpy as np
import torch


def on_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copied without waiting for the device to finish the work before it."""
    return torch.from_numpy(array).to(device, non_blocking=True)
