"""PyTorch's own spellings, meanings and settings."""

import warnings

import numpy as np
import pytest

from accel import FallbackError, compare, kernel
from tests.support import standard_cases as cases
from tests.support.libraries import Oracle, special

torch = pytest.importorskip("torch")
oracle = Oracle(torch.from_numpy, torch.Tensor.numpy, torch=torch)

EXACT = """
i / i8, i * 0.5, i8 + u8, x32 + s, 3 / x32, torch.div(3, x32), x32 * np.sqrt(2.0)
A.sum(), A.sum(0), C.sum(dim=1, keepdim=True), C.sum(axis=(0, 2)), torch.sum(u8), m.sum()
A.max(), A.max(1), A.min(dim=0, keepdim=True), torch.max(x, y), A.max(1).values, odd.max(0)[1]
A.amax(1), A.argmax(), A.argmin(0), m.any(), (A > 0).all(1), x32.cumsum(0), C.cumsum(dim=1)
A.size(), A.size(0), A.size(-1), A.numel(), A.dim(), len(A), x.is_cuda, x.dtype.is_floating_point
A.t(), A.transpose(0, 1), C.permute(2, 0, 1), x.unsqueeze(1), A[:1].squeeze(0), A.flip((0,))
A.view(-1), A.view(2, 12), F.reshape(n, 8), F.flatten(), x.flatten(), A.contiguous(), F.contiguous()
x.float(), x.double(), x.long(), x.to(torch.int8), x.to(dtype=torch.float32), m.int(), x.bool()
F.clone(), x.clamp(-1, 1), i.clamp(min=0), x.relu() + 0
x.masked_fill(m, 0.1), F.masked_fill(F > 0, 1)
odd.sign(), odd % 2, odd % -odd, odd // 2, i % 3, i // -3, x.eq(y), x.lt(0), torch.sub(x, 1)
x.shape[0] + torch.zeros(2, n), torch.ones((n,), dtype=x.dtype), torch.tensor([r, 1])
x[0], torch.arange(n)
torch.cat([x, i]), torch.cat((F, F), dim=1), torch.stack([x, y], 1), torch.where(m, x32, 0.1)
torch.where(m, 1.0, 0), torch.roll(x, 2), A.roll(1, 1), x.dot(y), torch.outer(x, y), A.mm(B)
x.add_(y).mul_(2); x.clamp_(min=0); y.masked_fill_(m, 2); x, y
A[0], A[1][2], A[at], A[:, at], F[:, at], C[:, at], A[A > 0], x[:100]
x, A[k], A[k, 1], s.item(), x[0].item()
x[at] = 1; i[0] = 2.5; A[1] = B[:, 0]; y[m] += 1; x, i, A, y
i[:] = x; x32 += x; i, x32
t = x[0]; t += 1; x
t = 0\\nfor row in A:\\n    t = t + row; t
isinstance(x, torch.Tensor), torch.is_tensor(x), torch.finfo(x.dtype).tiny
"""
CLOSE = """
A.std(), A.var(0), C.std(1, False), A.var(dim=1, unbiased=False, keepdim=True), A.std(correction=2)
(x32 * 1e20).std(), A.mean(1), torch.sin(i), odd.rsqrt(), odd.sigmoid(), odd.exp2(), A.softmax(1)
"""
OTHER = """
A.std(True)
x.sum(dim=0, out=y)
x.add(y, alpha=2)
x.div(y, rounding_mode="floor")
x.round(decimals=1)
torch.equal(x, y)
torch.take(A, at)
A.squeeze(0)
A.squeeze()
F.view(24)
x.view(torch.int64)
x.half(), x * 1j
C[0, :, at]
x[u8 > 0], x[(u8 > 0).to(torch.uint8)]
x.numpy() + 1
x.to("meta").shape
u8.any()
x.clamp(1, -1)
A.T[0] = A[:, 1]; A
x.expand(2, 12)
x32.clamp(max=r * 1e300)
x.max(0, keepdim=True), s.max(0), s.sum(0)
x.softmax(0, torch.float32)
x.cumsum(0, dtype=torch.float32)
x.sum(dtype=torch.int8), x.mean(dtype=torch.float32)
"""


@pytest.mark.parametrize("snippet", cases.lines(EXACT))
def test_exact_spellings(snippet):
    oracle.check(snippet)


@pytest.mark.parametrize("snippet", cases.lines(CLOSE))
def test_inexact_spellings(snippet):
    oracle.check(snippet, exact=False)


@pytest.mark.parametrize("snippet", cases.lines(OTHER))
def test_other_spellings_come_out_the_same(snippet):
    outcome = oracle.outcome(snippet, exact=False, run=lambda f, *args: kernel(f)(*args))
    assert outcome in ("same", "raises")


@pytest.mark.parametrize("name", ["sub", "div", "lt", "remainder", "max", "pow", "logical_and"])
def test_its_own_functions_promote_in_their_own_way(name):
    assert cases.sweep(oracle, f"torch.{name}(a, b) + 0", exact=name != "pow") >= 10


@pytest.mark.parametrize("name", ["sign", "abs", "round", "square", "reciprocal", "relu", "clone"])
def test_unary_methods(name):
    outcomes = [oracle.outcome(f"a.{name}() + 0", {"a": special(d)}) for d in cases.DTYPES]
    assert outcomes[-4:] == ["same"] * 4


def affine(x, y):
    return x * y + 1 / x


def double(x):
    x *= 2


def test_gradients_flow_and_other_tensors_are_still_compiled():
    fast, x = kernel(affine), torch.ones(4, requires_grad=True)
    fast(x, torch.full((4,), 3.0)).sum().backward()
    assert x.grad.tolist() == [2.0] * 4
    assert fast.cache_info().fallbacks == 1
    for _ in range(3):
        assert fast(x.detach(), x.detach()).tolist() == [2.0] * 4
    assert fast(x, x).requires_grad
    assert fast.cache_info().fallbacks == 2
    with pytest.raises(FallbackError, match="only its own library"):
        kernel(affine, strict=True)(x, x)


def test_a_write_is_seen_by_a_backward_pass_that_saved_the_tensor():
    fast = kernel(double, strict=True)
    for _ in range(3):
        weight, x = torch.ones(4, requires_grad=True), torch.ones(4)
        loss = (weight * x).sum()
        fast(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def product(a, b):
    return (a @ b) * 2


def test_settings_and_modes_are_honoured():
    fast, whole = kernel(affine), torch.arange(1, 5)
    assert fast(whole, whole).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert fast(whole, whole).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)

    fast, a = kernel(product), torch.ones(3, 3)
    assert fast(a, a).dtype == fast(a, a).dtype == torch.float32
    with torch.autocast("cpu"):
        assert fast(a, a).dtype == torch.bfloat16
    assert torch.vmap(fast)(a[None], a[None]).shape == (1, 3, 3)
    assert torch.func.jvp(fast, (a, a), (a, a))[1].tolist() == [[12.0] * 3] * 3
    with torch.inference_mode():
        frozen = fast(a, a)
    assert frozen.is_inference()
    with pytest.raises(RuntimeError, match="nference"):
        kernel(double)(frozen)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3, dtype=torch.bfloat16),
        lambda: torch.nn.Parameter(torch.ones(3), requires_grad=False),
        lambda: torch.tensor([1j, 2j, 3j]).conj().imag,
        lambda: torch.ones(3, device="meta"),
    ],
    ids=["bfloat16", "subclass", "negated", "meta"],
)
def test_tensors_that_are_not_served_run_undecorated(make):
    fast, x = kernel(affine), make()
    fast(torch.ones(3), torch.ones(3))
    assert repr(fast(x, x)) == repr(affine(x, x))
    assert fast.cache_info().fallbacks == 1


def test_there_are_no_floating_point_warnings():
    fast, zero = kernel(affine, strict=True), torch.zeros(4)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(3):
            assert fast(zero, zero).tolist() == [np.inf] * 4


def same(a, b):
    return a is b, a + b


def test_identity_is_guarded():
    fast, a, b = kernel(same, strict=True), torch.ones(3), torch.ones(3)
    assert [fast(*pair)[0] for pair in [(a, b), (a, b), (a, a), (a, b)]] == [
        False,
        False,
        True,
        False,
    ]


def test_compare_takes_tensors():
    assert compare(affine, torch.rand(100), torch.rand(100)).matches


def test_a_shape_leaves_as_a_size():
    def shapes(x):
        whole = x.shape
        return whole, x.size(), whole[1:], whole[1:2], whole[:1] + (2,), (2,) + whole, (*whole,)  # noqa: RUF005

    def described(x):
        return f"{x.shape} {x.shape[1:2]}", isinstance(x.shape, tuple)

    x = torch.ones(3, 1, 5)
    for function in shapes, described:
        assert repr(kernel(function, strict=True)(x)) == repr(function(x))
    assert kernel(lambda x: isinstance(x.shape, torch.Size))(x)


def test_an_error_after_a_write_is_pytorchs_own():
    def gather(x, at):
        x += 1
        return x[at]

    x = torch.ones(3)
    with pytest.raises(IndexError, match="out of bounds for dimension"):
        kernel(gather, strict=True)(x, torch.tensor([1, 5]))
    assert x.tolist() == [2, 2, 2]


def test_a_new_tensor_can_grow():
    result = kernel(lambda x: x.T * 2 + 1, strict=True)(torch.ones(2, 3))
    assert result.stride() == (1, 3)
    assert result.resize_(20)[:6].tolist() == [3] * 6
