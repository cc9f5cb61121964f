"""Targets as people write them: each is checked as it is, and gets the right verdict."""

import json

import numpy as np
import pytest

import rmsproof
from rmsproof.conform.identifying import identify
from rmsproof.errors import UsageError
from rmsproof.model.dialect_files import dialect_bytes
from rmsproof.model.options import Options
from rmsproof.targets import open_target
from rmsproof_spec.dialects import Dialect


def check(target, dtype="float32", **options):
    return rmsproof.check(target, dtype=dtype, **options)


def found(report):
    return {finding.id for finding in report.findings}


def passed(report):
    return {result.family for result in report.results if result.status == "pass"}


def offer(target, **options):
    ((algorithm, offered),) = open_target(target, Options(**options)).description.offers.items()
    return algorithm, offered.binding


def rms(x, g, r, lr, rho, eps):
    r = rho * r + (1 - rho) * g * g
    return x - lr * g / (np.sqrt(r) + eps), r


def adam_step(x, g, m, v, t, lr, beta1, beta2, eps):
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    return x - lr * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + eps), m, v


def adam_with_betas(x, grads, *, lr, betas=(0.9, 0.999), eps=1e-8):
    m = v = 0
    yield x
    for t, (g, eta) in enumerate(zip(grads, lr, strict=True), 1):
        x, m, v = adam_step(x, g, m, v, t, eta, *betas, eps)
        yield x


def adam_that_counts(x, g, v, m, t, lr, b1, b2, eps):
    x, m, v = adam_step(x, g, m, v, t + 1, lr, b1, b2, eps)
    return x, v, m, t + 1


def adam_with_a_tuple(x, g, state, t, lr, betas, eps):
    x, m, v = adam_step(x, g, *state, t, lr, *betas, eps)
    return x, (m, v)


def adam_with_a_dictionary(x, g, state, lr, betas, eps):
    state["t"] = state.get("t", 0) + 1
    moments = state.get("m", 0), state.get("v", 0)
    x[:], state["m"], state["v"] = adam_step(x, g, *moments, state["t"], lr, *betas, eps)


def rmsprop_with_betas(x, g, state, lr, betas=(0.99, 0.0), eps=1e-8):
    assert betas[1] == 0
    return rms(x, g, state, lr, betas[0], eps)


def rmsprop_with_a_config(w, dw, config=None):
    config = config or {}
    config.setdefault("learning_rate", 0.01)
    config.setdefault("cache", np.zeros_like(w))
    settings = config["learning_rate"], config.get("decay_rate", 0.99), config.get("epsilon", 1e-8)
    w, config["cache"] = rms(w, dw, config["cache"], *settings)
    return w, config


def rmsprop_with_attributes(x, g, state, cfg):
    return rms(x, g, state, cfg.lr, cfg.rho, cfg.eps)


def rmsprop_on_lists(params: list[np.ndarray], grads, square_avgs, *, lr, alpha, eps):
    for x, g, r in zip(params, grads, square_avgs, strict=True):
        x[:], r[:] = rms(x, g, r, lr, alpha, eps)


def rmsprop_on_dictionaries(params, grads, cache, lr, rho, eps):
    for key in params.keys():  # noqa: SIM118
        params[key], cache[key] = rms(params[key], grads[key], cache[key], lr, rho, eps)
    return params, cache


def rmsprop_triple(step_size, gamma=0.9, eps=1e-8):
    def update(i, g, state):
        return rms(
            state[0], g, state[1], step_size(i) if callable(step_size) else step_size, gamma, eps
        )

    return lambda x: (x, x * 0), update, lambda state: state[0]


def undocumented(function):
    def call(*args, **kwargs):
        return function(*args, **kwargs)

    return call


@undocumented
def rmsprop_decorated(x, g, cache, learning_rate, decay_rate, epsilon):
    return rms(x, g, cache, learning_rate, decay_rate, epsilon)


class RMSPropDecorated:
    @undocumented
    def __init__(self, learning_rate, decay, epsilon):
        self.settings, self.r = (learning_rate, decay, epsilon), 0

    @undocumented
    def step(self, x, g):
        x, self.r = rms(x, g, self.r, *self.settings)
        return x


@pytest.mark.parametrize(
    ("target", "binding"),
    [
        (adam_step, "(x, g, m=mean, v=state, t, lr, beta1, beta2, eps)"),
        (adam_with_betas, "(x, grads=g, lr, betas=(beta1, beta2), eps)"),
        (adam_that_counts, "(x, g, v=state, m=mean, t, lr, b1=beta1, b2=beta2, eps)"),
        (adam_with_a_tuple, "(x, g, state, t, lr, betas=(beta1, beta2), eps)"),
        (adam_with_a_dictionary, "(x, g, state, lr, betas=(beta1, beta2), eps)"),
        (rmsprop_with_betas, "(x, g, state, lr, betas=(rho, 0.0), eps)"),
        (rmsprop_with_a_config, "config={learning_rate=lr, decay_rate=rho, epsilon=eps})"),
        (rmsprop_with_attributes, "(x, g, state, cfg={lr, rho, eps})"),
        (rmsprop_on_lists, "(params=x, grads=g, square_avgs=state, lr, alpha=rho, eps)"),
        (rmsprop_on_dictionaries, "(params=x, grads=g, cache=state, lr, rho, eps)"),
        (RMSPropDecorated, "(learning_rate=lr, decay=rho, epsilon=eps).step(x, g)"),
        (rmsprop_decorated, "(x, g, cache=state, learning_rate=lr, decay_rate=rho, epsilon=eps)"),
    ],
)
def test_a_right_function_passes_in_any_form(target, binding):
    report = check(target)
    assert (report.exit_status, found(report)) == (0, set())
    assert binding in report.notes[0]


def test_a_triple_of_functions():
    report = check(rmsprop_triple, cases=["epsilon", "schedule", "shapes", "resume/plain"])
    assert report.passed
    assert {"epsilon", "schedule", "shapes", "resume"} <= passed(report)


def test_a_sparse_kernel_is_given_repeated_rows():
    def adagrad(weights, grad, state, indices, lr, eps):
        state[indices] += grad * grad
        weights[indices] -= lr * grad / (np.sqrt(state[indices]) + eps)

    def summing_adagrad(weights, grad, state, indices, lr, eps):
        rows, where = np.unique(indices, return_inverse=True)
        summed = np.zeros((len(rows), grad.shape[1]), grad.dtype)
        np.add.at(summed, where, grad)
        adagrad(weights, summed, state, rows, lr, eps)

    right = check(summing_adagrad)
    assert right.passed
    assert "sparse" in passed(right)
    assert "adagrad/float32/sparse/duplicates" in {r.case for r in check(adagrad).failures}


# ---- An ε in the code


@pytest.mark.parametrize(
    ("denominator", "stated", "findings"),
    [
        (lambda r: np.sqrt(r) + 1e-7, "1e-07", set()),
        (lambda r: np.sqrt(r) + np.finfo(r.dtype).eps, "1.19209e-07 in float32", set()),
        (lambda r: np.sqrt(r + 1e-6), "1e-06", {"eps-inside-root"}),
        (np.sqrt, "", {"eps-absent"}),
    ],
)
def test_an_eps_that_is_no_argument(denominator, stated, findings):
    def rmsprop(x, g, state, lr, rho):
        state[:] = rho * state + (1 - rho) * g * g
        x -= lr * g / denominator(state)

    report = check(rmsprop, dtype=["float64", "float32"])
    assert (report.passed, found(report)) == (not findings, findings)
    assert report.conventions.get("rmsprop/eps", "").endswith(stated)
    assert any("no argument for ε" in note for note in report.notes) == bool(stated)


def test_an_eps_too_small_to_show_in_a_narrow_format_is_taken_from_float32():
    def adagrad(x, g, state, lr):
        state += g * g
        x -= x.dtype.type(lr) * (g / (np.sqrt(state) + x.dtype.type(1e-7)))

    report = check(adagrad, dtype="float16")
    assert (report.passed, report.conventions) == (True, {"adagrad/eps": "1e-07"})


def test_an_eps_argument_that_is_ignored_is_still_a_fault():
    def rmsprop(x, g, state, lr, rho, eps):
        return rms(x, g, state, lr, rho, 1e-7)

    assert found(check(rmsprop)) == {"eps-fixed"}
    assert found(check(lambda x, g, state, **k: rmsprop(x, g, state, **k), algorithm="rmsprop"))


def test_keywords_that_go_nowhere_are_not_bound():
    def rmsprop(x, g, state, lr, rho, **ignored):
        return rms(x, g, state, lr, rho, 1e-7)

    def rmsprop_by_another_name(x, g, state, lr, eps, **more):
        return rms(x, g, state, lr, more.get("memory", 0.9), eps)

    assert offer(rmsprop) == ("rmsprop", "rmsprop(x, g, state, lr, rho), one step")
    with pytest.raises(UsageError, match="nothing takes rho"):
        offer(rmsprop_by_another_name)
    assert "**{memory=rho}" in offer(rmsprop_by_another_name, names={"rho": "memory"})[1]


# ---- Which algorithm, and what was guessed


def optimizer(name, settings):
    namespace = {}
    exec(
        f"class {name}:\n def __init__(self, {settings}): ...\n def step(self, x, g): ...",
        namespace,
    )
    return namespace[name]


@pytest.mark.parametrize(
    ("name", "settings", "algorithm"),
    [
        ("FusedAdamW", "lr, betas, eps", "adamw"),
        ("AdamWithLogging", "lr, betas, eps", "adam"),
        ("RMSpropTFLike", "lr, alpha, eps", "rmsprop"),
        ("myadagrad", "lr, eps", "adagrad"),
        ("Ours", "lr, rho, eps", "rmsprop"),
        ("Ours", "lr, eps", None),
        ("Ours", "lr, betas, eps", None),
        ("Ours", "lr, momentum=0.9", None),
        ("NAdam", "lr, betas, eps", None),
        ("Adadelta", "lr, rho, eps", None),
    ],
)
def test_which_algorithm_a_class_is(name, settings, algorithm):
    if algorithm:
        assert offer(optimizer(name, settings))[0] == algorithm
    else:
        with pytest.raises(UsageError, match="--algorithm, from rmsprop, adagrad, adam"):
            offer(optimizer(name, settings))


def test_a_guess_is_owned_up_to_when_nothing_explains_a_failure():
    def odd(x, g, state, lr, rho, eps):
        return rms(x, g, state, lr * (1 + np.sin(50 * g) / 2), rho, eps)

    def rmsprop(x, g, state, lr, gamma, eps):
        return odd(x, g, state, lr, gamma, eps)

    def said(target):
        return " ".join(f.message for f in check(target, algorithm="rmsprop").findings)

    assert "gamma is rho; the guess may be wrong" in said(rmsprop)
    assert "guess" not in said(odd)


# ---- The wrapper


class WrappedRMSProp(rmsproof.Wrapper):
    behaviours = ("shapes", "tensors", "absent")

    def build(self, params, rho, eps):
        self.each = []
        self.add(params, rho, eps)

    def add(self, params, rho, eps):
        self.each += [[x, x * 0, rho, eps] for x in params]

    def step(self, grads, lr):
        for one, g in zip(self.each, grads, strict=True):
            if g is not None:
                one[:2] = rms(one[0], g, one[1], lr, *one[2:])
        return [one[0] for one in self.each]

    def save(self):
        return [one[1] for one in self.each]

    def load(self, saved):
        for one, r in zip(self.each, saved, strict=True):
            one[1] = r


def test_a_wrapper_keeps_the_behaviour_cases():
    class Forgetful(WrappedRMSProp):
        def load(self, saved): ...

    report = check(WrappedRMSProp)
    assert report.passed
    assert {"shapes", "tensors", "groups", "late", "absent", "resume", "schedule"} <= passed(report)
    assert "resume" in {result.family for result in check(Forgetful).failures}


# ---- A dialect's limits


def test_identify_writes_the_limits_that_a_check_then_respects(tmp_path):
    def adagrad(x, grads, *, lr, eps):
        if len(set(lr)) > 1:
            raise KeyError("no schedule")
        total, rows = 0, [x]
        for g, eta in zip(grads, lr, strict=True):
            total = total + g * g
            rows.append(rows[-1] - eta * g / (np.sqrt(total) + eps))
        grads[:] = 0
        return rows

    assert found(check(adagrad)) == {"exception", "gradient-overwritten"}
    options = Options(dtypes=("float32",))
    (identity,) = identify(open_target(adagrad, options), options)
    for file in (tmp_path / "ours.toml", tmp_path / "ours.json"):
        file.write_bytes(dialect_bytes(file, Dialect("ours", {"adagrad": identity.convention})))
        report = check(adagrad, dialect=file)
        assert report.passed
        assert "adagrad: the dialect declares that there is no schedule" in report.notes
    assert json.loads(file.read_text())["adagrad"]["overwrites_gradients"] is True


def adagrad_with_its_own_eps(x, g, state, lr=0.01):
    state += g * g
    x -= lr * g / np.sqrt(state + 1e-6)


@pytest.mark.parametrize("target", [adagrad_with_its_own_eps, adam_with_betas])
def test_a_target_passes_in_the_dialect_that_identify_finds(target):
    options = Options(dtypes=("float32",))
    (identity,) = identify(open_target(target, options), options)
    assert check(target, dialect=Dialect("ours", {identity.algorithm: identity.convention})).passed


def test_a_file_in_a_package_may_import_its_neighbours(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")  # so that the path is restored
    inner = tmp_path / "trainer_kit" / "optim"
    inner.mkdir(parents=True)
    (inner.parent / "__init__.py").write_text("from numpy import sqrt")
    (inner / "__init__.py").write_text("")
    (inner / "squares.py").write_text("def square(g): return g * g")
    (inner / "steps.py").write_text(
        "from .. import sqrt\nfrom .squares import square\n"
        "def adagrad(x, g, state, lr, eps):\n"
        "    state += square(g)\n"
        "    x -= lr * g / (sqrt(state) + eps)\n"
    )
    assert check(inner / "steps.py", cases="epsilon").passed
