"""Loading, binding and calling plain functions and kernels."""

import functools
import warnings
from fractions import Fraction

import numpy as np
import pytest
from msgspec.structs import replace

from rmsproof.errors import UsageError
from rmsproof.model.job import Job, TargetFailure, Tensor
from rmsproof.model.options import Options, load_dialect
from rmsproof.targets import open_target
from rmsproof_spec.rules import Settings

RIGHT = """
import numpy as np
def adagrad(x, grads, *, lr, eps):
    steps = np.array(lr)[:, None] * grads / (np.sqrt(np.cumsum(grads**2, 0)) + eps)
    return np.vstack([x, x - np.cumsum(steps, 0)])
"""


def job(algorithm="rmsprop", rounds=2, dtype="float64", defaulted=(), **settings):
    """The worked example."""
    settings = Settings(eps=1e-30, rho=0.9 if algorithm == "rmsprop" else None, **settings)
    x, grads = np.zeros(3, dtype), np.full((rounds, 3), 2, dtype)
    tensor = Tensor(x=x, grads=grads, lr=(0.1,) * max(rounds, 1), settings=settings)
    return Job(
        id="", algorithm=algorithm, dtype=dtype, tensors=(tensor,), defaulted=frozenset(defaulted)
    )


def run(target, job, **options):
    return open_target(target, Options(algorithms=(job.algorithm,), **options)).run(job)[0]


def steps(trace):
    return pytest.approx(list(-np.diff(trace.x[:, 0])), abs=1e-10)


def binding(target, **options):
    ((algorithm, offer),) = open_target(target, Options(**options)).description.offers.items()
    return algorithm, offer.binding.partition("(")[2].partition(")")[0]


def failure(target, on=None):
    with pytest.raises(TargetFailure) as caught:
        run(target, on or job())
    return caught.value


def kernel(x, g, state, lr, rho, eps):
    state *= rho
    state += (1 - rho) * g * g
    x -= lr * g / (np.sqrt(state) + eps)


def test_the_built_in_gives_the_worked_example():
    assert steps(run("numpy", job())) == [0.3162277660, 0.2294157339]
    assert steps(run("numpy", job("adagrad"))) == [0.1, 0.0707106781]
    assert run("numpy", job("adagrad")).state["accumulator"][:, 0].tolist() == [4, 8]
    assert run("numpy", job(rounds=0)).x.shape == (1, 3)


@pytest.mark.parametrize(
    ("function", "algorithm", "bound"),
    [
        (lambda x, g, s, lr, alpha, eps: 0, "rmsprop", "x, g, s=state, lr, alpha=rho, eps"),
        (
            lambda w, dw, alpha, beta, epsilon: 0,
            "rmsprop",
            "w=x, dw=g, alpha=lr, beta=rho, epsilon=eps",
        ),
        (lambda w, dw, alpha, epsilon: 0, "adagrad", "w=x, dw=g, alpha=lr, epsilon=eps"),
        (lambda x, g, lr, rho, eps, decay=0: 0, "rmsprop", "x, g, lr, rho, eps"),
        (
            lambda x, g, lr, decay, eps, momentum=0: 0,
            "rmsprop",
            "x, g, lr, decay=rho, eps, momentum",
        ),
        (lambda x, g, lr, eps, momentum=0.9: 0, "rmsprop", "x, g, lr, momentum=rho, eps"),
        (lambda x, g, lr, eps, momentum=0: 0, "adagrad", "x, g, lr, eps, momentum"),
        (lambda x, G, g, η, ε: 0, "adagrad", "x, G=state, g, η=lr, ε=eps"),
        (
            lambda a, b, c, /, learningRate, eps: 0,
            "adagrad",
            "a=x, b=g, c=state, learningRate=lr, eps",
        ),
    ],
)
def test_names_with_two_meanings(function, algorithm, bound):
    found, text = binding(function)
    assert (found, set(text.split(", "))) == (algorithm, set(bound.split(", ")))


def test_keyword_arguments_get_the_usual_names_and_say_nothing_of_the_rule():
    def either(x, grads, **settings): ...

    assert binding(either, algorithms=("adagrad",)) == ("adagrad", "x, grads=g, **{lr, eps}")
    with pytest.raises(UsageError, match="--algorithm"):
        binding(either)


def test_an_unknown_argument_after_the_settings_is_not_taken_for_a_state():
    def adagrad(x, grads, lr, eps, nesterov): ...

    with pytest.raises(UsageError, match="no value for nesterov"):
        binding(adagrad)


def test_an_unbindable_signature_gets_a_wrapper_that_binds():
    def rmsprop(x, grads, lr, memory, eps): ...

    with pytest.raises(UsageError, match="nothing takes rho") as caught:
        binding(rmsprop)
    pasted = {}
    exec(str(caught.value).partition("\n\n")[2], pasted)
    assert binding(pasted["rmsprop"]) == ("rmsprop", "x, grads=g, lr, rho, eps")
    assert "memory=rho" in binding(rmsprop, names={"rho": "memory"})[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arguments": {"nesterov": True}}, "--set nesterov: numpy has no such argument"),
        ({"arguments": {"eps": 1.0}}, "the cases choose eps"),
        ({"names": {"rho": "beta"}}, "--map rho=beta"),
        ({"names": {"speed": "lr"}}, "--map speed"),
        ({"arrays": "cupy"}, "--arrays"),
        ({"device": "cuda"}, "--device"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        open_target("numpy", Options(**options))


def test_a_pinned_option_is_passed_and_not_offered():
    target = open_target("numpy", Options(arguments={"centered": True}))  # AdaGrad has none
    assert "centered" not in target.description.offers["rmsprop"].features
    assert steps(target.run(job(rounds=1))[0]) == [0.2 / 0.6]


def test_only_what_the_job_holds_is_passed():
    seen = []

    def rmsprop(x, grads, lr, weight_decay, rho="own", eps="own", momentum="own", start="own"):
        seen.append((weight_decay, rho, eps, momentum, start))
        return np.zeros((len(grads) + 1, len(x)))

    run(rmsprop, job(momentum=0.5), dialect=load_dialect("tf1"))
    assert seen[-1] == (0, 0.9, 1e-30, 0.5, "own")
    run(rmsprop, job(defaulted=("lr", "rho", "eps")))
    assert seen[-1] == (0, "own", "own", "own", "own")


def test_a_dialect_without_eps_binds_none_and_sets_a_kernels_start():
    def adagrad(x, g, state, lr):
        return x - lr * g / np.sqrt(state + g * g), state + g * g

    trace = run(adagrad, job("adagrad"), dialect=load_dialect("tf1"))
    assert trace.state["accumulator"][:, 0].tolist() == [4.1, 8.1]
    assert open_target(adagrad, Options()).description.offers["adagrad"].constants == {"eps"}


def returning(x, g, state, lr, rho, eps):
    state = rho * state + (1 - rho) * g * g
    return x - lr * g / (np.sqrt(state) + eps), state


def yielding(x, grads, *, lr, rho, eps):
    state = np.zeros_like(x)
    yield x
    for g, eta in zip(grads, lr, strict=True):
        kernel(x, g, state, eta, rho, eps)
        yield x


@pytest.mark.parametrize(
    "target",
    [
        kernel,
        returning,
        yielding,
        functools.partial(returning, eps=1),
        lambda *args, **kwargs: yielding(*args, **kwargs),
        lambda x, g, state, lr, rho, eps: kernel(x, g, state, lr, rho, eps) or 0,
        lambda x, g, state, lr, rho, eps: kernel(x, g, state, lr, rho, eps) or x.copy(),
        lambda x, grads, **s: [[Fraction(v) for v in row] for row in yielding(x, grads, **s)],
    ],
)
def test_every_way_of_answering(target):
    given = job()
    assert steps(run(target, given)) == [0.3162277660, 0.2294157339]
    assert not given.tensors[0].x.any()
    assert run(target, job(rounds=0)).x.tolist() == [[0, 0, 0]]


def test_a_wider_state_is_passed_back_unrounded():
    def wide(x, g, state, lr, rho, eps):
        return returning(x, g.astype(float), state, lr, rho, eps)

    assert run(wide, job(dtype="float32")).state["accumulator"][1, 0] == pytest.approx(
        0.76, abs=1e-15
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda x, grads: None, "bad-answer"),
        (lambda x, grads: "done", "bad-answer"),
        (lambda x, grads: [["0"] * 3] * 3, "bad-answer"),
        (lambda x, grads: np.zeros((3, 3), complex), "bad-answer"),
        (lambda x, grads: [x, x, [0, None, 0]], "bad-answer"),
        (lambda x, grads: x, "wrong-shape"),
        (lambda x, grads: [x, x], "wrong-shape"),
        (lambda x, grads: [x, x, x[1:]], "wrong-shape"),
        (lambda x, grads: iter(lambda: [0.0] * len(x), None), "wrong-shape"),
        (lambda x, grads: 1 / 0, "exception"),
        (lambda x, grads: exit(0), "exception"),
    ],
)
def test_unusable_answers(answer, cause):
    assert failure(lambda x, grads, *, lr, rho, eps: answer(x, grads)).cause == cause


def test_an_exception_is_located():
    def rmsprop(x, grads, *, lr, rho, eps):
        return np.ones(2) @ np.linalg.inv(np.zeros((2, 2)))

    line = rmsprop.__code__.co_firstlineno + 1
    assert failure(rmsprop).message.endswith(f"Singular matrix (test_targets.py, line {line})")


@pytest.mark.parametrize("buffer", ["x", "g", "state"])
@pytest.mark.parametrize("offset", [-1, 0, 500])
def test_guard_elements(buffer, offset):
    def rmsprop(x, g, state, lr, rho, eps):
        kernel(x, g, state, lr, rho, eps)
        v = {"x": x, "g": g, "state": state}[buffer]
        walk = v[::-1] if offset < 0 else v
        np.lib.stride_tricks.as_strided(walk, (len(v) + abs(offset) + 1,))[-1] = 0

    caught = failure(rmsprop)
    assert caught.cause == "buffer-overrun"
    assert f"the {'start' if offset < 0 else 'end'} of {buffer} " in caught.message


def test_warnings_neither_show_nor_raise():
    def rmsprop(x, grads, *, lr, rho, eps):
        warnings.warn("deprecated", stacklevel=1)
        return [x, x / x, x]

    with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
        assert np.isnan(run(rmsprop, job()).x[1]).all()


def test_a_kernels_extensions_need_their_buffers():
    def without(x, g, state, lr, rho, eps, momentum=0, weight_decay=0): ...

    def rmsprop(x, g, state, buf, lr, rho, eps, momentum):
        moved, state = returning(x, g, state, lr, rho, eps)
        buf = momentum * buf + (x - moved)
        return x - buf, state, buf

    features = open_target(without, Options()).description.offers["rmsprop"].features
    assert features == {"layout", "schedule", "accumulator", "weight_decay"}
    assert steps(run(rmsprop, job(momentum=0.5))) == [0.3162277660, 0.3875296169]


def test_a_given_accumulator_reaches_a_kernel():
    given = job()
    given = replace(
        given, tensors=(replace(given.tensors[0], state={"accumulator": np.full(3, 4.0)}),)
    )
    assert steps(run(kernel, given)) == [0.1, 0.1]


def test_files_modules_and_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine_here.py").write_text(RIGHT)
    (tmp_path / "a: b.py").write_text("from mine_here import adagrad as other")
    for name in (
        "mine_here.py",
        "mine_here",
        "mine_here:adagrad",
        "mine_here.adagrad",
        "a: b.py:other",
    ):
        assert steps(run(name, job("adagrad"))) == [0.1, 0.0707106781]


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (RIGHT, "missing.py", "no such file"),
        (RIGHT, "mine.py:step", "has no 'step'"),
        (RIGHT, "mine.py:np.pi", "not a function"),
        (RIGHT, "torhc", "one of fbgemm, keras"),
        (RIGHT, "", "expected file.py"),
        ("x = 1", "mine.py", "nothing named rmsprop or adagrad"),
        ("def f(:", "mine.py", r"SyntaxError.*line 1"),
        ("import sys\nsys.exit(0)", "mine.py", r"SystemExit: 0 \(mine.py, line 2\)"),
        ("import not_installed", "mine.py", "No module named 'not_installed'"),
    ],
)
def test_what_cannot_be_loaded(tmp_path, monkeypatch, source, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(UsageError, match=message):
        open_target(name, Options())
