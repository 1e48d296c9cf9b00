"""The kernels as PyTorch functions, and PyTorch as two contenders: eager and frozen."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from bench.race import THREADS, Contender
from bench.results import PYTORCH
from harness.cases import Case
from harness.references import YCBCR_MIX, YCBCR_OFFSET, Array, Dims, Problem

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


def fir_filter(d: Dims, taps: Any) -> Function:
    filters = taps.repeat(d["C"], 1, 1)
    return lambda x: functional.conv1d(x[None], filters, groups=d["C"])[0]


def n_body(d: Dims) -> Function:
    def accelerate(position: Any, mass: Any) -> Any:
        axes = position.T.contiguous()
        gaps = axes[:, None] - axes[:, :, None]
        square = (gaps[0] * gaps[0]).addcmul_(gaps[1], gaps[1]).addcmul_(gaps[2], gaps[2])
        pull = square.add_(0.01).rsqrt_().pow_(3).mul_(mass)
        return gaps.mul_(pull).sum(dim=2).T.contiguous()

    return accelerate


def min_plus(d: Dims) -> Function:
    # A few rows at a time, so that the sums stay in the cache.
    return lambda a, b: torch.cat([(rows[..., None] + b).amin(dim=1) for rows in a.split(8)])


def black_scholes(d: Dims) -> Function:
    def price(spot: Any, strike: Any, years: Any) -> Any:
        width = years.sqrt().mul_(0.3)
        upper = (spot / strike).log_().add_(years, alpha=0.065).div_(width)
        paid = (years * -0.02).exp_().mul_(strike).mul_(torch.special.ndtr(upper - width))
        return torch.special.ndtr(upper).mul_(spot).sub_(paid)

    return price


def rgb_to_ycbcr(d: Dims) -> Function:
    # Every value on the way is exact in f32, whose products are far faster than integers'.
    mix, offset = torch.tensor(YCBCR_MIX).T / 256, torch.tensor(YCBCR_OFFSET) + 0.5
    return lambda x: torch.addmm(offset, x.view(-1, 3).float(), mix).byte().view(x.shape)


def warp(d: Dims) -> Function:
    scale = 2 / torch.tensor([d["W"] - 1, d["H"] - 1])

    def sample(x: Any, places: Any) -> Any:
        grid = (places * scale).sub_(1)
        return functional.grid_sample(x[None], grid[None], align_corners=True)[0]

    return sample


def heat(d: Dims) -> Function:
    def step(x: Any) -> Any:
        around = x[:-2, 1:-1, 1:-1] + x[2:, 1:-1, 1:-1]
        around.add_(x[1:-1, :-2, 1:-1]).add_(x[1:-1, 2:, 1:-1])
        around.add_(x[1:-1, 1:-1, :-2]).add_(x[1:-1, 1:-1, 2:])
        return around.mul_(0.1).add_(x[1:-1, 1:-1, 1:-1], alpha=0.4)

    return step


def gated_mlp(d: Dims, gain: Any, gate: Any, up: Any) -> Function:
    def layer(x: Any) -> Any:
        unit = functional.rms_norm(x, [d["K"]], gain, 1e-6)
        return functional.silu(functional.linear(unit, gate)).mul_(functional.linear(unit, up))

    return layer


def causal_attention(d: Dims) -> Function:
    return lambda q, k, v: functional.scaled_dot_product_attention(
        q[None], k[None], v[None], is_causal=True, enable_gqa=True
    )[0]


def half_linear(d: Dims, w: Any) -> Function:
    return lambda x: functional.linear(x, w)


DEFINITIONS: dict[str, Callable[..., Function]] = {
    definition.__name__: definition
    for definition in (
        *(matmul, linear, linear_gelu, head_scores, attention, matmul_int8, gemv_q4, nearest),
        *(conv2d_relu, conv2d_transpose, conv3d, inverted_residual, max_pool),
        *(softmax, add_layer_norm, norm, transpose, unsharp),
        *(fir_filter, n_body, min_plus, black_scholes, rgb_to_ycbcr, warp, heat),
        *(gated_mlp, causal_attention, half_linear),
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
        _contender(f"{PYTORCH} (eager)", partial(eager, *inputs)),
        _contender(f"{PYTORCH} (frozen)", partial(_frozen(eager, inputs), *inputs)),
    ]
