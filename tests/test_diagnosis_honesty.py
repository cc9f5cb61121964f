"""One finding must not hide another, and a wrong cause is worse than none."""

import numpy as np

import rmsproof


def findings(target, algorithm="rmsprop", dtype="float32", **keywords):
    report = rmsproof.check(target, algorithm, dtype, **keywords)
    assert report.exit_status == 1
    assert {r.case for r in report.failures} == {c for f in report.findings for c in f.cases}
    return {finding.id: finding for finding in report.findings}


def test_an_overwritten_gradient_leaves_the_formula_explained():
    def kernel(x, g, state, lr, eps):
        state += g * g
        g /= np.sqrt(state + eps)
        x -= lr * g

    def whole_run(x, grads, *, lr, eps):
        grads /= np.sqrt(np.cumsum(grads.astype(float) ** 2, axis=0) + eps)
        return np.cumsum([x, *(-eta * g for eta, g in zip(lr, grads, strict=True))], axis=0)

    for target in (kernel, whole_run):
        assert findings(target, "adagrad").keys() == {"gradient-overwritten", "eps-inside-root"}
