// The code under test: one step of each rule, in place, on typed arrays.

function rmsprop(x, g, r, { lr, rho, eps }) {
  for (let i = 0; i < x.length; i++) {
    r[i] = rho * r[i] + (1 - rho) * g[i] * g[i];
    x[i] -= (lr * g[i]) / (Math.sqrt(r[i]) + eps);
  }
}

function adagrad(x, g, r, { lr, eps }) {
  for (let i = 0; i < x.length; i++) {
    r[i] += g[i] * g[i];
    x[i] -= (lr * g[i]) / (Math.sqrt(r[i]) + eps);
  }
}

module.exports = { rmsprop, adagrad };
