"""How optimizers are usually tested: three libraries' recipes, on the plain rule with a right oracle."""

import numpy as np


def _oracle(x, grads, lr, rho, eps):
    x, r = x.astype(float), 0
    for g in grads.astype(float):
        r = r + g * g if rho is None else rho * r + (1 - rho) * g * g
        x = x - lr * g / (np.sqrt(r) + eps)
        yield x


def _agrees(function, algorithm, dtype, x, grads, lr, rho, eps, rtol, atol):
    x, grads = np.array(x, dtype), np.array(grads, dtype)
    settings = {"rho": rho} if algorithm == "rmsprop" else {}
    expected = list(_oracle(x, grads, lr, settings.get("rho"), eps))
    try:
        with np.errstate(all="ignore"):
            got = function(x, grads, lr=[lr] * len(grads), eps=eps, **settings)
        return np.shape(got[1:]) == np.shape(expected) and np.allclose(
            got[1:], expected, rtol, atol
        )
    except Exception:
        return False


def tensorflow(function, algorithm, dtype):
    runs = [([[0.1, 0.1, 0.01, 0.01]] * 3, 3, None, 1e-7)]
    if algorithm == "rmsprop":
        settings = ((0.5, 0.9, 1e-3), (0.5, 0.95, 1e-3), (0.5, 0.95, 1e-5), (2, 0.9, 1))
        runs = [([[0.1, 0.2, 0.01, 0.2]] * 4, *s) for s in settings]
    return all(_agrees(function, algorithm, dtype, [1, 2, 3, 4], *run, 1e-6, 1e-6) for run in runs)


def keras(function, algorithm, dtype):
    five = [[0.01] * 10, *[np.arange(1, 11) / 10] * 4]
    runs = (([1, 2, 3, 4], [[1, 6, 7, 2]], 0.5, 1e-4), ([1] * 10, five, 1e-3, 5e-4))
    return all(
        _agrees(function, algorithm, dtype, x, grads, lr, 0.9, 1e-7, tolerance, tolerance)
        for x, grads, lr, tolerance in runs
    )


def random_comparison(function, algorithm, dtype):
    rng = np.random.default_rng(0)
    x, grads = rng.normal(size=1000), rng.normal(size=(100, 1000))
    eps = 1e-8 if algorithm == "rmsprop" else 1e-10
    tolerances = (1.3e-6, 1e-5) if dtype == np.float32 else (1e-7, 1e-7)  # torch.testing's defaults
    return _agrees(function, algorithm, dtype, x, grads, 0.01, 0.99, eps, *tolerances)


RECIPES = {
    "TensorFlow's values": tensorflow,
    "Keras's values": keras,
    "100 random steps": random_comparison,
}
