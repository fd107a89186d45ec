"""Each rule against eager torch, over random shapes, strides and dtypes, with NaN and infinity."""

import math
import os
import random

import pytest
import torch
import torch.nn.functional as F
from jit_support import (
    DTYPES,
    LANES,
    broadcastable,
    check,
    processor,
    run_compiled,
    shape_from,
    tensor_from,
    with_gradients,
)

from drlcli.jit import lowering, rules
from drlcli.jit.recording import Recording
from drlcli.jit.rules import pointwise
from drlcli.jit.statements import Target
from drlcli.jit.transposes import TransposeKernel

ROUNDS = int(os.environ.get("JIT_ROUNDS", "1"))
"""Raise it for a longer search."""

POINTWISE = [
    "a + b", "torch.add(a, b, alpha=3)", "a - b", "2 - a", "a * b", "a * 0.3", "a + 7", "a / b",
    "a / 3", "a % 3", "a % b.clamp(min=1)", "a.div(3, rounding_mode='floor')", "-a", "a.abs()",
    "a.addcmul(b, c, value=2)", "a.addcdiv(b, c, value=2)", "a.sign()", "a.reciprocal()",
    "a.sqrt()", "a.rsqrt()", "a ** 2", "a ** 3", "a ** 0.5", "a ** -1", "a ** -2", "a ** -0.5",
    "a ** 1.7", "2 ** a.abs().clamp(max=5)", "a.hypot(b)", "a.lerp(b, 0.1)", "a.lerp(b, 1.0)",
    "a.lerp(b, c)", "a.floor()", "a.ceil()", "a.trunc()", "a.round()", "a.round(decimals=1)",
    "a.maximum(b)", "a.minimum(b)", "a.clamp(-1, 2)", "a.clamp(0.5)", "a.clamp(b, c)",
    "a.clamp(2, 1)", "a.clamp_min(b)", "a.clamp_max(1)", "torch.where(a > 0, b, c)",
    "torch.where(a > 0, 1.5, b)", "a.masked_fill(b > 0, 3)", "a.nan_to_num()",
    "a.nan_to_num(1, 2, 3)", "(a > 0) & (b > 0)", "a.long().clamp(-9, 9) | 5", "(a > 0) ^ (b > 0)",
    "~(a > 0)", "~(a > 0).to(torch.uint8)", "a.exp()", "a.expm1()", "a.log()", "a.log1p()",
    "a.erf()", "a.tanh()", "a.sigmoid()", "a.relu()", "F.leaky_relu(a, 0.2)", "F.softplus(a)",
    "F.softplus(a, 2, 5)", "F.silu(a)", "F.gelu(a)", "a.sin()",
    "F.elu(a.nan_to_num())", "F.selu(a.nan_to_num())",  # torch's slope at NaN varies by layout
    "F.gelu(a, approximate='tanh')", "a == b", "a != b", "a < b", "a <= 0.3", "a > 1", "a >= b",
    "a == -1", "a.isnan()", "a.logical_and(b)", "a.logical_or(b)", "a.logical_xor(b)",
    "a.logical_not()", "a.to(torch.bfloat16)", "a.double()", "a.float()", "a.bool()",
    "a.float().nan_to_num().clamp(0, 100).to(b.dtype)", "a.clone()", "F.mish(a)",
    "F.relu6(a.nan_to_num())", "a.cos()", "a.exp2()", "a.log2()", "a.log10()", "a.atanh()",
    "a.long() // 3", "a ** 4", "a.abs() ** b.clamp(-3, 3)",
    "7 % a.detach().clamp(min=1)",
    "a.xlogy(b)", "torch.xlogy(2, a)",
    "a.logaddexp(b)", "F.logsigmoid(a)", "F.celu(a.nan_to_num(), 0.7)", "a.isinf()", "a.tan()",
]  # fmt: skip
IN_PLACE = [
    "a.add_(b)", "a.mul_(b)", "a.sub_(b, alpha=2)", "a.div_(b)", "a.lerp_(b, 0.9)", "a.mul_(a)",
    "a.copy_(b.float().nan_to_num().clamp(0, 100))", "a.fill_(3)", "a.zero_()", "a.clamp_(0, 1)",
    "a.masked_fill_(b > 0, 1)", "a.relu_()", "a.lt_(b)", "a.logical_or_(b)", "a.remainder_(4)",
    "a.addcmul_(b, c)", "torch.mul(b, b, out=torch.empty(0, dtype=b.dtype))",
]  # fmt: skip
ALONG = [
    "a.sum()", "a.sum(d)", "a.sum((0, -1), keepdim=True)", "a.sum(d, dtype=torch.float64)",
    "a.mean()", "a.mean(d, keepdim=True)", "a.amax(d)", "a.amin((0, -1))", "a.max()", "a.min()",
    "a.max(d)", "a.min(d, keepdim=True)", "a.argmax(d)", "a.argmin()", "a.argmin(d, keepdim=True)",
    "a.any()", "a.all(d)", "(a > 1).any(d)", "torch.linalg.vector_norm(a)", "a.norm(dim=d)",
    "a.norm(1, d)", "a.softmax(d)", "a.log_softmax(d)", "a.cumsum(d)", "a.sort(stable=True, dim=d)",
    "F.layer_norm(a, a.shape[-1:])", "F.layer_norm(a, a.shape[1:], b[0], c[0])",
    "torch.cat([a, b, c.narrow(d, 0, 1)], d)", "torch.stack([a, b], d)", "a[..., 1::2] * 2",
    "a[-3:-1] * 2", "a.select(d, -1) * 2", "a.transpose(0, d).reshape(-1) * 2",
    "a + torch.arange(3, 3 + 2 * a.shape[-1], 2)", "a.new_full((3,), 2), a.new_ones(2, 0)",
    "torch.full_like(a, 3), torch.zeros(2), torch.ones_like(a), torch.full((2,), 1.5)",
    "a.gather(d, i)", "a.gather(d, i[:1, ..., :1])", "a.index_select(d, i.flatten()[:5])",
    "a[i[0] % len(a) - len(a)]", "a[i % len(a), i % a.shape[1]]", "a[:, i[0] % a.shape[1]]",
    "F.embedding(i % len(a), a.flatten(1))", "a.scatter(d, i, 2)", "a.scatter_add(d, i, b)",
    "a.scatter(d, i.narrow(d, 0, 1), b.narrow(d, 0, 1))", "a.clone().scatter_add_(d, i, b)",
    "F.mse_loss(a, b)", "F.mse_loss(a, b, reduction='none')", "F.huber_loss(a, b, delta=0.7)",
    "F.huber_loss(a, b, reduction='sum')", "F.smooth_l1_loss(a, b)",
    "F.one_hot(i, 40)", "torch.distributions.Normal(a.sin().nan_to_num(), 2).entropy()",
    "a.index_add(d, i.flatten()[: a.shape[d]], b, alpha=2)",
    "a.std()", "a.var(d, keepdim=True)", "a.std((0, -1), correction=0)", "a.logsumexp(d)",
    "torch.var_mean(a.nan_to_num(0, 9, -9), d)", "torch.std_mean(b)", "a.flip(d)", "a.flip(0, -1)",
    "a.repeat(2, 1, 3, 1)", "F.pad(a, (1, 2), value=3)", "F.pad(a, (2, -1, -1, 1))",
    "a * torch.linspace(0, 1, a.shape[-1]), torch.eye(3)",
    "a.index_put((i[0] % len(a),), b[0], True)",
    "a.index_put((torch.arange(1),), b[0])", "F.embedding(i % len(a), a.flatten(1), padding_idx=0)",
    "F.smooth_l1_loss(a, b, reduction='none', beta=0.4)", "a.flatten(1) @ b[0].flatten()",
    "a.flatten() @ b.flatten()", "F.binary_cross_entropy_with_logits(a, b.sigmoid())",
    "F.binary_cross_entropy_with_logits(a, b, c.detach(), None, None, 'none', c[0].detach())",
    "F.cross_entropy(a.flatten(1), labels(a, i))",
    "F.nll_loss(a.flatten(1), labels(a, i), reduction='none', ignore_index=0)",
    "F.nll_loss(a.flatten(1), labels(a, i), b[0].detach().flatten().abs())",
]  # fmt: skip


@pytest.fixture(autouse=True)
def without_onednn(monkeypatch):
    """With it, torch's gelu(∞) is NaN or ∞, according to the strides."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


def function_of(text, **names):
    return eval(f"lambda a, b, c, i=None: ({text})", {"torch": torch, "F": F, **names})


def labels(scores, integers):
    """A class for each row."""
    return integers.flatten()[: len(scores)] % scores[0].numel()


def accepted(function, tensors):
    """Torch refuses many a dtype, and then there is nothing to agree with."""
    try:
        function(*(each.clone() for each in tensors))
    except RuntimeError, TypeError:
        return False
    return True


def cases(text):
    """A float32 case with its gradients and one of any dtypes, at two of the widths in turn."""
    for turn in range(ROUNDS):
        rng = random.Random(f"{text}{turn}")
        lanes = rng.sample(LANES, 2)
        yield rng, lanes[0], [torch.float32] * 3
        first = rng.choice(DTYPES)
        yield rng, lanes[1], [first, *(rng.choice([first, rng.choice(DTYPES)]) for _ in "bc")]


@pytest.mark.parametrize("text", POINTWISE + IN_PLACE)
def test_a_pointwise_operation_gives_torchs_result(text):
    for rng, lanes, dtypes in cases(text):
        shape = shape_from(rng)
        shapes = [shape, broadcastable(rng, shape), broadcastable(rng, shape)]
        tensors = [tensor_from(rng, *each, 0.3) for each in zip(shapes, dtypes, strict=True)]
        function = function_of(text)
        real = dtypes == [torch.float32] * 3 and text in POINTWISE
        if real and accepted(with_gradients(function), tensors):
            # Broadcast beforehand, since a sum of such huge gradients depends on its order.
            function, tensors = with_gradients(function), torch.broadcast_tensors(*tensors)
        if accepted(function, tensors):
            check(function, tensors, lanes)


@pytest.mark.parametrize("text", ALONG)
def test_an_operation_along_a_dimension_gives_torchs_result(text):
    for rng, lanes, dtypes in cases(text):
        shape = shape_from(rng, 2, 3)
        dim = rng.randrange(-len(shape), len(shape))
        tensors = [tensor_from(rng, shape, dtypes[0]) for _ in "abc"]
        for special in rng.choices([math.nan, math.inf, -math.inf], k=rng.choice([0, 0, 1, 3])):
            if dtypes[0].is_floating_point:
                tensors[0][tuple(map(rng.randrange, shape))] = special
        index = tensor_from(rng, shape, torch.int64)
        tensors.append(index.remainder_(shape[dim]))
        function = function_of(text, d=dim, labels=labels)
        if dtypes[0] == torch.float32 and accepted(with_gradients(function), tensors):
            function = with_gradients(function)
        if accepted(function, tensors):
            check(function, tensors, lanes, scale=10 if dtypes[0] == torch.float32 else 1)


def test_the_cases_above_reach_every_rule(monkeypatch):
    used, apply = set(), lowering._apply

    def noting(rule, *arguments):
        result = apply(rule, *arguments)
        used.add(rule)
        return result

    monkeypatch.setattr(lowering, "_apply", noting)
    tensors = [*torch.rand(3, 3, 3), torch.zeros(3, 3, dtype=torch.int64)]
    for text in [*POINTWISE, *IN_PLACE, *ALONG, "a @ b", "a.addmm(b, c)"]:
        function = function_of(text, d=1, labels=labels)
        function = with_gradients(function) if text not in IN_PLACE else function
        for call in Recording(lambda f=function: f(*(each.clone() for each in tensors))).calls:
            lowering.lower(call, Target(8))
    tables = rules.RULES | pointwise.ARITHMETIC | pointwise.COMPARISONS | pointwise.LOGIC
    assert [name for name, rule in tables.items() if rule not in used] == []


@pytest.mark.parametrize("lanes", LANES)
def test_a_product_gives_torchs_result(lanes):
    rng = random.Random(lanes)
    sizes = 0, 1, 1, 2, 3, 6, 8, 13, 16, 32, 40, 64, 67, 192
    for _ in range(16 * ROUNDS):
        rows, inner, columns = rng.choices(sizes, k=3)
        batch = rng.choice([(), (), (3,)])
        dtype = rng.choice([torch.float32, torch.float32, torch.float64])
        shapes = (
            (*batch, rows, inner),
            (*batch, inner, columns),
            broadcastable(rng, (rows, columns)),
        )
        tensors = [tensor_from(rng, shape, dtype) for shape in shapes]
        if inner and rows and rng.random() < 0.3:
            tensors[0][..., 0, -1] = rng.choice([math.nan, math.inf])
        add = "baddbmm" if batch else "addmm"
        text = rng.choice(["a @ b", f"c.{add}(a, b)", f"c.{add}(a, b, beta=0.5, alpha=2)"])
        left = check(function_of(text), tensors, lanes, scale=10)
        assert not left or 0 in (rows, inner, columns)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("rows", [1, 3, 6, 40])
def test_a_linear_layer_gives_torchs_result(lanes, rows):
    """Its weights are transposed, so few rows are summed along the terms, and many are not."""
    generator = torch.Generator().manual_seed(rows)
    outputs = 32 if rows == 40 else 21
    shapes = (rows, 48), (outputs, 48), (outputs,)
    tensors = [torch.randn(shape, generator=generator) for shape in shapes]
    tensors[1][5, 7] = math.inf
    assert check(F.linear, tensors, lanes, scale=10) == []
    _, program = run_compiled(F.linear, tensors, lanes)
    kernel = program.plan[0][0].kernel
    assert rows > 1 or kernel.by_dots


@pytest.mark.parametrize("lanes", LANES)
def test_a_transposing_copy_moves_whole_blocks(lanes):
    x = torch.arange(3 * 35 * 50, dtype=torch.int32).view(3, 35, 50)[:, 1:33, 2:]
    (copy,), program = run_compiled(lambda x: x.mT.contiguous().roll(1), [x], lanes)
    assert torch.equal(copy, x.mT.roll(1))
    assert isinstance(program.plan[0][0].kernel, TransposeKernel)


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_a_product_of_bfloat16s_gives_torchs_result(seed):
    rng = random.Random(seed)
    rows, inner, columns = rng.choices([16, 16, 18, 48, 64, 67, 80, 192], k=3)
    batch = rng.choice([(), (), (2,)])
    shapes = (*batch, rows, inner), (*batch, inner, columns), (columns,)
    tensors = [tensor_from(rng, shape, torch.bfloat16) for shape in shapes]
    tensors[0][..., 0, -1] = rng.choice([math.nan, math.inf, 1])
    text = rng.choice(["a @ b", "c.baddbmm(a, b)" if batch else "c.addmm(a, b)"])
    left = check(function_of(text), tensors, 16)
    assert bool(left) == bool(inner % 2 or columns % 16 or not processor(16).target.dots_bfloat16)


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf"])
def test_an_elementary_function_is_right_to_a_few_last_bits(name, lanes):
    every_exponent = torch.arange(-(2**31), 2**31, 40_009).to(torch.int32).view(torch.float32)
    x = torch.cat([every_exponent, torch.linspace(-105, 90, 50_000), torch.linspace(-2, 2, 50_000)])
    (ours,), program = run_compiled(getattr(torch, name), [x], lanes)
    assert program.tape
    exact = getattr(torch, name)(x.double()).float()
    torch.testing.assert_close(ours, exact, rtol=5e-7, atol=5e-39, equal_nan=True)


USUAL = [
    "F.smooth_l1_loss(a, b) + F.l1_loss(a, b) + F.mse_loss(a, b) + F.huber_loss(a, b)",
    "F.cross_entropy(a, i, label_smoothing=0.1) + F.cross_entropy(a, b.softmax(1))",
    "F.kl_div(a, b, reduction='batchmean') + F.binary_cross_entropy_with_logits(a, b)",
    "(a - a.mean()) / a.std() + F.normalize(b) + torch.where(a > b, a, b).clamp(0, 0.7) ** 1.5",
    "a[torch.arange(len(a)), i] + a.masked_fill(b > 0.9, -torch.inf).amax(1) + a.argmax(1)",
    "D.Categorical(logits=a).log_prob(i) + D.Categorical(logits=b).entropy()",
    "D.kl_divergence(D.Normal(a, b), D.Normal(b, c)) + D.Bernoulli(logits=a).entropy()",
    "D.TransformedDistribution(D.Normal(a, b), D.TanhTransform()).log_prob(c / 2)",
    "a + F.mish(F.elu(F.gelu(F.silu(F.layer_norm(F.rms_norm(a, (6,)), (6,), b[0], c[0])))))",
    "torch.gru_cell(a, b[:, :2], c[:6], c[:6, :2])",
    "torch.lstm_cell(a, (b[:, :2],) * 2, c, c[:, :2])[0]",
    "a * b.detach().clone().view(torch.uint8)[:, 4:8].view(torch.float32)",
]


@pytest.mark.parametrize("text", USUAL)
def test_a_usual_loss_or_layer_needs_no_torch(text):
    generator = torch.Generator().manual_seed(0)
    tensors = [*torch.rand(3, 8, 6, generator=generator) * 0.9 + 0.05, torch.arange(8) % 6]
    function = with_gradients(function_of(text, D=torch.distributions))
    assert check(function, tensors, 8, scale=10, recorded_on=0.5) == []


def test_a_long_sum_loses_no_digits():
    (total,), _ = run_compiled(torch.sum, [torch.full((3_000_000,), 0.1)], 4)
    assert total.item() == pytest.approx(300_000, rel=2e-7)
