"""The kernels as PyTorch functions, and PyTorch as two contenders: eager and frozen."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from bench.race import THREADS, Contender
from harness.cases import Case
from harness.references import Array, Dims, Problem

NAME = "PyTorch"
VERSION: str = torch.__version__

# Each definition takes the dimensions and the const inputs, prepares them, and returns a function
# of the other inputs.
Function = Callable[..., Any]


def matmul(d: Dims) -> Function:
    return lambda a, b: a @ b


def linear(d: Dims, w: Any, bias: Any) -> Function:
    return lambda x: functional.linear(x, w, bias)


def linear_gelu(d: Dims, w: Any, bias: Any) -> Function:
    return lambda x: functional.gelu(functional.linear(x, w, bias))


def head_scores(d: Dims) -> Function:
    return lambda q, k: torch.bmm(q.transpose(0, 1), k.permute(1, 2, 0))


def attention(d: Dims) -> Function:
    return lambda q, k, v: functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def matmul_int8(d: Dims, b: Any) -> Function:
    # The product takes signed operands, so the left one is moved down by 128.
    correction = 128 * b.sum(dim=0, dtype=torch.int32)
    return lambda a: torch._int_mm((a - 128).to(torch.int8), b) + correction


def gemv_q4(d: Dims, w: Any, scale: Any) -> Function:
    nibbles = torch.stack([w % 16, w // 16], dim=-1).reshape(d["N"], d["K"]).to(torch.int32)
    packed = torch._convert_weight_to_int4pack_for_cpu(nibbles, 1)
    scales_and_zeros = torch.stack([scale.T, torch.zeros_like(scale.T)], dim=-1).contiguous()
    return lambda x: torch._weight_int4pack_mm_for_cpu(x[None], packed, 32, scales_and_zeros)[0]


def nearest(d: Dims, centres: Any) -> Function:
    squares, columns = (centres**2).sum(dim=1), centres.T.contiguous()
    return lambda p: torch.addmm(squares, p, columns, alpha=-2).amin(dim=1) + (p * p).sum(dim=1)


def conv2d_relu(d: Dims, w: Any, bias: Any) -> Function:
    return lambda x: functional.conv2d(x, w, bias, d["S"], d["P"], d["L"], d["G"]).relu_()


def conv2d_transpose(d: Dims, w: Any) -> Function:
    return lambda x: functional.conv_transpose2d(x, w, stride=2, padding=1)


def conv3d(d: Dims, w: Any) -> Function:
    return lambda x: functional.conv3d(x, w, padding=1)


def inverted_residual(d: Dims, up: Any, filters: Any, down: Any) -> Function:
    up, filters, down = up[..., None, None], filters[:, None], down[..., None, None]

    def block(x: Any) -> Any:
        wide = functional.hardtanh_(functional.conv2d(x[None], up), 0.0, 6.0)
        mixed = functional.conv2d(wide, filters, padding=1, groups=d["E"])
        return x + functional.conv2d(functional.hardtanh_(mixed, 0.0, 6.0), down)[0]

    return block


def max_pool(d: Dims) -> Function:
    return lambda x: functional.max_pool2d(x, 3, stride=2, padding=1)


def softmax(d: Dims) -> Function:
    return lambda x: x.softmax(dim=-1)


def add_layer_norm(d: Dims, gain: Any, shift: Any) -> Function:
    return lambda x, skip: functional.layer_norm(x + skip, [d["N"]], gain, shift, 1e-5)


def norm(d: Dims) -> Function:
    return lambda x: torch.linalg.vector_norm(x)


def transpose(d: Dims) -> Function:
    return lambda x: x.t().contiguous()


def unsharp(d: Dims) -> Function:
    def sharpen(x: Any) -> Any:
        rows = (x[:, :-2] + x[:, 1:-1]).add_(x[:, 2:])
        box = (rows[:-2] + rows[1:-1]).add_(rows[2:])
        return box.mul_(-1 / 9).add_(x[1:-1, 1:-1], alpha=2)

    return sharpen


DEFINITIONS: dict[str, Callable[..., Function]] = {
    definition.__name__: definition
    for definition in (
        *(matmul, linear, linear_gelu, head_scores, attention, matmul_int8, gemv_q4, nearest),
        *(conv2d_relu, conv2d_transpose, conv3d, inverted_residual, max_pool),
        *(softmax, add_layer_norm, norm, transpose, unsharp),
    )
}


def inference_mode() -> Any:
    """The context to call the contenders in."""
    return torch.inference_mode()


def _frozen(function: Function, inputs: list[Any]) -> Function:
    module = torch.nn.Module()
    module.forward = function
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(module.eval(), tuple(inputs))
        optimised: Function = torch.jit.optimize_for_inference(torch.jit.freeze(traced)).forward
    return optimised


def _contender(name: str, call: Callable[[], Any]) -> Contender:
    def result() -> Array:
        # The first calls of a frozen module only profile it, and run other code than the rest.
        for _ in range(3):
            call()
        output: Array = call().numpy()
        return output

    return Contender(name, call, result)


def contenders(case: Case, problem: Problem) -> list[Contender]:
    torch.set_num_threads(THREADS)
    tensors = {name: torch.from_numpy(array) for name, array in problem.inputs.items()}
    constants = [tensor for name, tensor in tensors.items() if name in problem.constants]
    inputs = [tensor for name, tensor in tensors.items() if name not in problem.constants]
    eager = DEFINITIONS[case.kernel](case.dims, *constants)
    return [
        _contender(f"{NAME} (eager)", partial(eager, *inputs)),
        _contender(f"{NAME} (frozen)", partial(_frozen(eager, inputs), *inputs)),
    ]
