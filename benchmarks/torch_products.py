"""PyTorch's two float32 matrix products on a CPU, so that a peer can have the faster."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch.nn import functional

from benchmarks.measuring import seconds


class DefaultLinear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor) -> None:
        super().__init__()
        self.weight = weight.detach()

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return functional.linear(states, self.weight)


class OneDnnLinear(torch.nn.Module):
    """The product on packed weights that `torch.compile` picks for a frozen model."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 256)
        self.bias = None if bias is None else bias.detach()

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return _onednn(states, self.packed, self.bias)


def _onednn(states: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


class _OneDnnProduct(torch.autograd.Function):
    """PyTorch has no gradient for oneDNN's product, so both are written out with it."""

    @staticmethod
    def forward(context: Any, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        context.save_for_backward(states, weight)
        return _onednn(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, ...]:
        states, weight = context.saved_tensors
        rows = gradient.flatten(0, -2)
        to_weight = _onednn(rows.T, states.flatten(0, -2).T)
        return _onednn(gradient, weight.T), to_weight, rows.sum(0)


def train_on_onednn(model: torch.nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.Linear) and module.bias is not None:
            module.forward = lambda x, own=module: _OneDnnProduct.apply(x, own.weight, own.bias)


def onednn_is_faster() -> bool:
    """PyTorch's default, MKL, can be half as fast on AMD's processors."""
    if not torch.backends.mkldnn.is_available():
        return False
    weight, states = torch.randn(1536, 576), torch.randn(512, 576)

    def time_of(linear: torch.nn.Module) -> float:
        return min(seconds(lambda: linear(states)) for _ in range(20))

    return time_of(OneDnnLinear(weight)) < time_of(DefaultLinear(weight))


def move_to_onednn(model: torch.nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            model.set_submodule(name, OneDnnLinear(module.weight, module.bias))


@contextlib.contextmanager
def all_products_on_onednn() -> Iterator[None]:
    """For a library that wraps a model's layers, so that they cannot be swapped."""
    packed: dict[int, OneDnnLinear] = {}

    def linear(states: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
        if weight.data_ptr() not in packed:
            packed[weight.data_ptr()] = OneDnnLinear(weight.contiguous(), bias)
        return packed[weight.data_ptr()](states)

    with (
        mock.patch.object(functional, "linear", linear),
        mock.patch.object(torch, "addmm", lambda bias, x, weight: linear(x, weight.T, bias)),
    ):
        yield
