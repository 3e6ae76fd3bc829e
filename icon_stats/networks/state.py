"""Running a model in evaluation mode and leaving it as it was found."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from icon_stats.networks._torch import torch


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Evaluate without gradients, then restore the modes, the buffers and the CPU's RNG."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(_buffers_restored(model))
        stack.enter_context(_eval_mode(model))

        # The fused transformer path skips inner modules and passes nested tensors between layers.
        attention = torch.backends.mha
        stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:  # Code that is already compiled ignores new hooks.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def _eval_mode(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        # train() is called, as a model may override it. An exported graph has no modes to switch.
        with suppress(NotImplementedError):
            model.train(False)
        yield
    finally:
        # Parents come first, so each child has the last word on its own mode.
        for module, training in modes:
            if module.training != training:
                with suppress(NotImplementedError):
                    module.train(training)
        for module, training in modes:
            module.training = training


@contextmanager
def _buffers_restored(model: torch.nn.Module) -> Iterator[None]:
    """Counters, caches and quantisation observers change even in evaluation mode."""
    saved = [
        (module, name, buffer, buffer.clone())
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
        if not torch.nn.parameter.is_lazy(buffer)
    ]
    try:
        yield
    finally:
        for module, name, buffer, values in saved:
            if getattr(module, name) is not buffer:
                setattr(module, name, buffer)
            if buffer.layout == torch.strided and not buffer.is_meta and not buffer.equal(values):
                buffer.data = values
