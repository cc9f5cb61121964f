"""`audit` and `watch_optax` on Optax's real runs, whose parameters are pytrees."""

import jax
import numpy as np
import optax
import pytest

import rmsproof
from rmsproof.auditing import watch_optax

SCHEDULE = optax.linear_schedule(0.05, 0.01, 8)
ADAM = {"algorithm": "adam", "lr": SCHEDULE, "betas": (0.9, 0.999), "eps": 1e-8}


def run(optimizer, rounds=6):
    rng = np.random.default_rng(0)

    def tree(scale):
        w, b = (scale * rng.standard_normal(shape, np.float32) for shape in ((3, 5), 5))
        return {"layers": [(w, b), {"bias": -b}]}

    x, grads = [tree(0.02)], [tree(1) for _ in range(rounds)]
    states, update = [optimizer.init(x[0])], jax.jit(optimizer.update)
    for g in grads:
        step, state = update(g, states[-1], x[-1])
        x.append(optax.apply_updates(x[-1], step))
        states.append(state)
    return x, grads, states


@pytest.mark.parametrize("stacked", [False, True])
def test_adam_with_a_schedule(stacked):
    x, grads, _ = run(optax.adam(SCHEDULE))
    if stacked:
        x, grads = (jax.tree.map(lambda *rows: np.stack(rows), *trees) for trees in (x, grads))
    report = rmsproof.audit(x, grads, **ADAM)
    assert report.passed and report.judged == report.updates == 6 * 25, report
    assert [t.name for t in report.tensors] == ["layers.0.0", "layers.0.1", "layers.1.bias"]
    late = rmsproof.audit(x, grads, **ADAM | {"lr": lambda t: SCHEDULE(t + 1)})
    assert late.exit_status == 1


def test_two_checkpoints_of_adam_and_a_gradient():
    x, grads, states = run(optax.adam(SCHEDULE))
    adam = states[5][0]
    given = ADAM | {"mean": adam.mu, "accumulator": adam.nu}
    report = rmsproof.audit(x[5:], grads[5:], steps_taken=adam.count, **given)
    assert report.passed and report.judged == 25, report
    assert rmsproof.audit(x[5:], grads[5:], steps_taken=4, **given).exit_status == 1
    with pytest.raises(rmsproof.UsageError, match="steps_taken"):
        rmsproof.audit(x[5:], grads[5:], **given)


def test_two_checkpoints_with_momentum_and_centring():
    x, grads, states = run(optax.rmsprop(0.01, centered=True, momentum=0.9))
    mu, nu, trace = (optax.tree.get(states[5], name) for name in ("mu", "nu", "trace"))
    given = {"dialect": "optax", "lr": 0.01, "rho": 0.9, "momentum": 0.9, "centered": True}
    given |= {"mean": mu, "accumulator": nu}
    buffer = jax.tree.map(np.negative, trace)  # Optax keeps what it adds to x
    assert rmsproof.audit(x[5:], grads[5:], buffer=buffer, **given).passed
    assert rmsproof.audit(x[5:], grads[5:], buffer=0.0, **given).exit_status == 1


@pytest.mark.parametrize(
    ("optimizer", "settings"),
    [
        (optax.adam(SCHEDULE), ADAM),
        (optax.adamw(SCHEDULE, weight_decay=0.1), ADAM | {"weight_decay": 0.1}),
        (optax.rmsprop(0.01), {"algorithm": "rmsprop", "dialect": "optax", "lr": 0.01}),
    ],
)
def test_a_watched_transformation_passes_and_trains_the_same(optimizer, settings):
    watched, clip = watch_optax(optimizer, **settings), optax.clip(0.5)
    ends = [run(optax.chain(clip, inner))[0][-1] for inner in (optimizer, watched, watched)]
    assert jax.tree.all(jax.tree.map(np.array_equal, *ends[:2]))
    assert watched.report.passed and watched.report.judged == 2 * 6 * 25, watched.report


def test_a_watched_transformation_is_diagnosed():
    run(watched := watch_optax(optax.rmsprop(0.01, eps=1e-3), lr=0.01, rho=0.9, eps=1e-3))
    assert [finding.id for finding in watched.report.findings] == ["eps-inside-root"]


def test_a_transformation_must_be_watched_from_its_first_step():
    _, grads, states = run(optax.adam(SCHEDULE), 2)
    watched = watch_optax(optax.adam(SCHEDULE), **ADAM)
    watched.update(grads[0], states[0])
    assert watched.report.passed
    watched.update(grads[1], states[2])
    assert watched.report.exit_status == 2 and "round 2" in watched.report.unchecked
