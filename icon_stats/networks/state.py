"""Running a model in evaluation mode and leaving it as it was found."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock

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
        stack.enter_context(hooks_seen())
        # Weights that autocast cached here have no gradient, and would stop the user's training.
        stack.callback(torch.clear_autocast_cache)
        yield


@contextmanager
def differentiable(model: torch.nn.Module) -> Iterator[None]:
    """Record gradients, also through cuDNN's recurrent modules, which refuse them in eval mode.

    Without dropout those compute the same in training mode. Switching cuDNN off would do as well,
    but for every thread of the process.
    """
    stock = [kind.forward for kind in (torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU)]
    with ExitStack() as stack, torch.enable_grad():
        for module in model.modules():
            if getattr(module.forward, "__func__", None) in stock:
                for name, value in {"training": True, "dropout": 0.0}.items():
                    stack.callback(setattr, module, name, getattr(module, name))
                    setattr(module, name, value)
        yield


def set_mode(module: torch.nn.Module, *, training: bool) -> None:
    """Call train(), as a model may override it. An exported graph has no modes to switch."""
    with suppress(NotImplementedError):
        module.train(training)


class _HooksSeen:
    """Turns off two shortcuts for the whole process, until the last of any threads is done."""

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            # The fused transformer path skips inner modules and passes nested tensors on.
            attention = torch.backends.mha
            self._undo.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
            attention.set_fastpath_enabled(False)
            if "torch._dynamo" in sys.modules:  # Code that is already compiled ignores new hooks.
                self._undo.enter_context(torch.compiler.set_stance("force_eager"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


hooks_seen = _HooksSeen()


@contextmanager
def _eval_mode(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        set_mode(model, training=False)
        yield
    finally:
        # Parents come first, so each child has the last word on its own mode.
        for module, training in modes:
            if module.training != training:
                set_mode(module, training=training)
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
