// Holds optimizers.js to exported vectors, with nothing but Node.
//
//     rmsproof vectors export --dtype float64 --dtype float32 --out vectors.json
//     VECTORS=vectors.json node --test examples/export/vectors.test.js
const assert = require("node:assert");
const fs = require("node:fs");
const { test } = require("node:test");
const optimizers = require("./optimizers.js");

const { version, sets } = JSON.parse(fs.readFileSync(process.env.VECTORS, "utf8"));
assert.equal(version, 1);

// The gap above a magnitude; below the smallest normal number, all that a flush to zero may lose.
function ulp(value, { precision, tiny }) {
  const size = Math.abs(value);
  if (size < tiny) return tiny;
  const near = 2 ** Math.round(Math.log2(size));
  return (near > size ? near / 2 : near) * 2 ** (1 - precision);
}

function within(what, value, lo, hi, slack = 0) {
  if (lo === null || hi === null) return; // the rounding model gives no bound here
  assert(lo - slack <= value && value <= hi + slack, `${what} is ${value}, not in [${lo}, ${hi}]`);
}

function hold(set, vector) {
  const Tensor = { float64: Float64Array, float32: Float32Array }[set.dtype];
  const x = Tensor.from(vector.x);
  const r = Tensor.from(vector.accumulator ?? x.map(() => 0));
  const expected = new Map(vector.expected.map((row) => [row.round, row]));
  const { rho, eps, period, grads } = vector;
  for (let t = 0; t < vector.rounds; t++) {
    const row = t < grads.length ? t : grads.length - period + ((t - grads.length) % period);
    const before = x.slice();
    optimizers[set.algorithm](x, Tensor.from(grads[row]), r, { lr: vector.lr[row], rho, eps });
    const band = expected.get(t + 1); // a long run lists only some of its rounds
    for (let i = 0; band && i < x.length; i++) {
      const where = `round ${t + 1}, coordinate ${i + 1}: the`;
      const slack = ulp(before[i], set) + ulp(x[i], set);
      assert(Number.isFinite(x[i]) || band.step_lo[i] === null, `${where} x is ${x[i]}`);
      within(`${where} step`, before[i] - x[i], band.step_lo[i], band.step_hi[i], slack);
      within(`${where} accumulator`, r[i], band.accumulator_lo[i], band.accumulator_hi[i]);
    }
  }
}

for (const set of sets) {
  for (const vector of set.vectors.filter(({ tier }) => tier === "required")) {
    test(vector.id, () => hold(set, vector));
  }
}
