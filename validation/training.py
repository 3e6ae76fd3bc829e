"""The training loop that the studies share."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from math import inf

import torch
from torch import Tensor, nn

Data = tuple[Tensor, Tensor]
Loss = Callable[[Tensor, Tensor], Tensor]


def native_bfloat16() -> bool:
    """Whether the CPU multiplies in bfloat16; where it is emulated, float32 is faster."""
    capabilities = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def predict(model: nn.Module, inputs: Tensor, batch_size: int = 128) -> Tensor:
    """The model's output in evaluation mode."""
    model.eval()
    with torch.no_grad():
        return torch.cat([model(batch) for batch in inputs.split(batch_size)])


def run_epochs(
    model: nn.Module,
    data: Data,
    loss: Loss,
    optimizer: torch.optim.Optimizer,
    *,
    epochs: int,
    batch_size: int,
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None,
) -> Iterator[int]:
    """Train, and yield the number of each finished epoch. Torch's seed sets the order."""
    inputs, targets = data
    bfloat16 = native_bfloat16()
    for epoch in range(1, epochs + 1):
        model.train()
        # Batches of even size: a small last one would unsettle batch normalisation.
        for rows in torch.randperm(len(inputs)).tensor_split(max(1, len(inputs) // batch_size)):
            with torch.autocast("cpu", dtype=torch.bfloat16, enabled=bfloat16):
                output = model(inputs[rows])
            optimizer.zero_grad()
            loss(output.float(), targets[rows]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            if schedule is not None:
                schedule.step()
        yield epoch


def keep_best(
    model: nn.Module, epochs: Iterator[int], held_out: Data, loss: Loss, *, patience: int = 15
) -> list[float]:
    """Run the epochs, leave the model at its lowest held-out loss, and return every loss."""
    losses: list[float] = []
    best, best_epoch, weights = inf, 0, None
    for epoch in epochs:
        losses.append(float(loss(predict(model, held_out[0]), held_out[1])))
        if losses[-1] < best:
            best, best_epoch, weights = losses[-1], epoch, deepcopy(model.state_dict())
        elif epoch - best_epoch >= patience:
            break
    if weights is None:
        raise RuntimeError(f"Training diverged: the held-out losses were {losses}.")
    model.load_state_dict(weights)
    return losses


class FromBytes(nn.Module):
    """Turn (n, height, width, 3) bytes into centred floats, channels last in memory."""

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 3, 1, 2).float() / 127.5 - 1
