// The optimizers of TensorFlow.js, behind the rmsproof protocol.
//
//     npm install --prefix examples/exec/tfjs
//     rmsproof check --exec 'node examples/exec/tfjs/serve.js' --dialect tfjs
const readline = require("node:readline");
const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-cpu");

const structure = ["shapes", "tensors", "late", "absent", "resume", "instances"];
const greeting = {
  protocol: 1,
  name: "tfjs",
  versions: { tfjs: tf.version_core },
  algorithms: {
    rmsprop: { dtypes: ["float32"], features: [...structure, "momentum", "centered"] },
    adagrad: { dtypes: ["float32"], features: [...structure, "start"] },
  },
};

const optimizers = {
  rmsprop: (s) => tf.train.rmsprop(s.lr[0], s.rho, s.momentum, s.eps, s.centered),
  adagrad: (s) => tf.train.adagrad(s.lr[0], s.start),
};

async function run({ algorithm, tensors, resume_before }) {
  const tensor = (values, of) => tf.tensor(values, of.shape ?? [of.x.length]);
  const variables = tensors.map((of) => tf.variable(tensor(of.x, of)));
  const outputs = tensors.map((of) => ({ x: [of.x] }));
  const instances = new Map(); // each optimizer, with the settings that it was built from
  for (const of of tensors) {
    if (!instances.has(of.instance)) instances.set(of.instance, [optimizers[algorithm](of), of]);
  }
  for (let t = 0; t < tensors[0].grads.length; t++) {
    for (const [instance, entry] of instances) {
      if (t === resume_before) {
        const saved = await entry[0].getWeights();
        entry[0] = optimizers[algorithm](entry[1]);
        await entry[0].setWeights(saved);
      }
      const gradients = {};
      tensors.forEach((of, i) => {
        if (of.instance === instance && of.grads[t]) gradients[variables[i].name] = tensor(of.grads[t], of);
      });
      entry[0].applyGradients(gradients);
    }
    variables.forEach((variable, i) => outputs[i].x.push(Array.from(variable.dataSync())));
  }
  return outputs;
}

async function answer(request) {
  tf.engine().startScope();
  try {
    return { id: request.id, tensors: await run(request) };
  } catch (error) {
    return { id: request.id, error: String(error) };
  } finally {
    tf.engine().endScope();
    tf.disposeVariables();
  }
}

// JSON.stringify alone would write NaN and the infinities as null.
const lossless = (_, value) => (typeof value === "number" && !isFinite(value) ? String(value) : value);

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const message = JSON.parse(line);
    console.log(JSON.stringify(message.protocol ? greeting : await answer(message), lossless));
  }
})();
