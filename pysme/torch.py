"""Packed weights in a PyTorch model, for inference on the CPU."""

from typing import Any, SupportsIndex

import numpy as np
import torch

import pysme
from pysme import _core
from pysme._narrow import Activations, Storage
from pysme._patch.routines import host_of

__all__ = ["PackedEmbedding", "PackedLinear", "pack_model"]

#: As in GGUF's plainest types.
_GROUP_SIZE = 32
#: PyTorch's own threads, which would otherwise spin on the cores that pysme's need.
_HOST = next(
    (host_of(*x) for x in _core.new_libraries({}).items() if b"/libtorch_cpu." in x[1]), (0, 0, 0)
)


def _product(x: Any, packed: pysme.PackedMatrix, bias: Any) -> Any:
    rows = x.detach().float().numpy()
    added = None if bias is None else bias.detach().float().numpy()
    y = _core.call_as_guest(_HOST, pysme.linear, (rows, packed, added))
    return torch.from_numpy(y).to(x.dtype)


class _WithoutGradient(torch.autograd.Function):  # type: ignore[misc]
    """A forward pass may run with gradients on, but they must not be silently wrong."""

    @staticmethod
    def forward(_: Any, x: Any, packed: pysme.PackedMatrix, bias: Any) -> Any:
        return _product(x, packed, bias)

    @staticmethod
    def backward(*_: Any) -> Any:
        raise RuntimeError("pysme.torch.pack_model is for inference: its layers have no gradients")


def _linear(x: Any, weight: "_Weight", bias: Any = None) -> Any:
    product = _WithoutGradient.apply if torch.is_grad_enabled() else _product
    return product(x, weight.packed, bias)


class _Weight:
    """Stands where a model looks for ``weight``, which mostly wants its shape or its dtype."""

    device, requires_grad = torch.device("cpu"), False

    def __init__(self, packed: pysme.PackedMatrix, dtype: Any) -> None:
        self.packed, self.dtype, self.shape = packed, dtype, torch.Size(packed.shape[::-1])

    # Having this also keeps PyTorch's own transformer layers from bypassing their linear ones.
    @classmethod
    def __torch_function__(
        cls, function: Any, _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function is torch.nn.functional.linear:
            return _linear(*arguments, **keywords or {})
        raise TypeError(f"a packed weight serves only for linear, and not for {function.__name__}")


class _Packed(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, weight: _Weight) -> None:
        super().__init__()
        self.weight = weight

    def get_extra_state(self) -> pysme.PackedMatrix:
        return self.weight.packed

    def set_extra_state(self, packed: pysme.PackedMatrix) -> None:
        self.weight.packed = packed

    def extra_repr(self) -> str:
        return repr(self.weight.packed)


class PackedLinear(_Packed):
    """What ``pack_model`` puts in the place of an ``nn.Linear``."""

    def __init__(self, weight: _Weight, bias: Any) -> None:
        super().__init__(weight)
        (self.out_features, self.in_features), self.bias = weight.shape, bias

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Any) -> Any:
        return _linear(input, self.weight, self.bias)


class PackedEmbedding(_Packed):
    """What it puts in the place of an ``nn.Embedding`` that shares a linear layer's weight."""

    def __init__(self, weight: _Weight) -> None:
        super().__init__(weight)
        self.num_embeddings, self.embedding_dim = weight.shape

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Any) -> Any:
        tokens = input.numpy()
        if tokens.min(initial=0) < 0:
            raise IndexError("a token's index is negative")
        rows = np.moveaxis(self.weight.packed[:, tokens], 0, -1)
        return torch.from_numpy(rows).to(self.weight.dtype)


def pack_model(
    model: Any,
    storage: Storage | None = "int8",
    activations: Activations | None = None,
    *,
    group_size: SupportsIndex | None = None,
) -> Any:
    """Replace each ``nn.Linear`` of a model by one with packed weights, and return the model.

    The keywords are those of ``pysme.pack``, except that 32 rows share a scale by default.
    Subclasses and layers with hooks stay as they are. If any layer cannot be packed, none is.
    """
    holder = torch.nn.ModuleDict({"model": model})
    places = [
        (name, module)
        for name, module in holder.named_modules(remove_duplicate=False)
        if type(module) in (torch.nn.Linear, torch.nn.Embedding)
        and not (module._forward_hooks or module._forward_pre_hooks)
    ]
    if group_size is None and "int" in str(storage).lower():
        group_size = _GROUP_SIZE
    weights: dict[int, _Weight] = {}
    for name, module in places:
        if isinstance(module, torch.nn.Linear) and id(own := module.weight) not in weights:
            if own.device.type != "cpu" or not own.is_floating_point():
                raise ValueError(f"{name} has {own.dtype} on {own.device}, not floats on the CPU")
            values = own.detach().float().numpy().T
            packed = pysme.pack(
                values, storage=storage, group_size=group_size, activations=activations
            )
            weights[id(own)] = _Weight(packed, own.dtype)
    for name, module in places:
        if (weight := weights.get(id(module.weight))) and not getattr(module, "max_norm", None):
            is_linear = isinstance(module, torch.nn.Linear)
            new = PackedLinear(weight, module.bias) if is_linear else PackedEmbedding(weight)
            parent, _, child = name.rpartition(".")
            setattr(holder.get_submodule(parent), child, new.train(module.training))
    return holder["model"]
