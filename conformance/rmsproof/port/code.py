"""Python source for a recipe that a library can follow. Only numbers come from the user."""

from collections.abc import Callable
from textwrap import indent

from msgspec import Struct

from .libraries import Constructor
from .recipe import Recipe


class Writing(Struct, frozen=True):
    recipe: Recipe
    optimizer: Constructor

    @property
    def seed(self) -> float | None:
        """The start value, if it has to be written into the state."""
        unreachable = "start" not in self.optimizer.names
        differs = self.recipe.start != self.optimizer.convention.start
        return self.recipe.start if unreachable and differs else None

    @property
    def wraps_decay(self) -> bool:
        kind = self.recipe.convention.weight_decay
        return bool(self.recipe.weight_decay) and kind in self.optimizer.wrapped

    def arguments(self, lr: str | None) -> list[str]:
        """The core settings always, since defaults differ; extensions where they are in use."""
        recipe, optimizer = self.recipe, self.optimizer
        words = [f"{optimizer.names['lr']}={lr}"] if lr else []
        for name, own in optimizer.names.items():
            value = getattr(recipe, name)
            needed = name in ("rho", "eps", "start") or (value and name != "lr")
            if needed and not (name == "weight_decay" and self.wraps_decay):
                words.append(f"{own}={value!r}")
        for own, (field, *choices) in optimizer.switches.items():
            choice = getattr(recipe.convention, field)
            if getattr(recipe, field, True) and choice != getattr(optimizer.convention, field):
                words.append(f"{own}={bool(choices.index(choice))}")
        return words

    def call(self, *first: str, lr: str | None = "lr", constructor: str | None = None) -> str:
        return _listed(constructor or self.optimizer.constructor, [*first, *self.arguments(lr)])

    def module(self, imports: str, parameters: str, body: str, prelude: str = "") -> str:
        lr = "lr" if self.recipe.lr is None else f"lr={self.recipe.lr!r}"
        function = f"def make_optimizer({parameters}{lr}):\n{indent(body, '    ')}"
        return "\n\n\n".join(filter(None, (imports, prelude, function))) + "\n"


def _listed(function: str, arguments: list[str]) -> str:
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= 80 and "\n" not in line:
        return line
    return f"{function}(\n" + "".join(indent(a, "    ") + ",\n" for a in arguments) + ")"


def _torch(w: Writing, imports: str = "import torch") -> str:
    lines = [f"optimizer = {w.call('params')}"]
    if w.seed is not None:
        slots = {"momentum_buffer": w.recipe.momentum, "grad_avg": w.recipe.centered}
        lines += [
            'for group in optimizer.param_groups:\n    for p in group["params"]:',
            "        optimizer.state[p] = {",
            '            "step": torch.zeros(()),',
            f'            "square_avg": torch.full_like(p, {w.seed!r}),',
            *(f'            "{slot}": torch.zeros_like(p),' for slot in slots if slots[slot]),
            "        }",
        ]
    prelude = ""
    if w.wraps_decay:
        prelude = f"""@torch.no_grad()
def decay(optimizer, args, kwargs):
    for group in optimizer.param_groups:
        for p in group["params"]:
            if p.grad is not None:
                p.mul_(1 - group["lr"] * {w.recipe.weight_decay!r})"""
        lines.append("optimizer.register_step_pre_hook(decay)")
    return w.module(imports, "params, ", "\n".join([*lines, "return optimizer"]), prelude)


def _optax(w: Writing) -> str:
    recipe, decay = w.recipe, w.recipe.weight_decay
    lr = f"lambda t: lr / (1 + t * {recipe.lr_decay!r})" if recipe.lr_decay else "lr"
    chain = [w.call(lr=lr)]
    if recipe.momentum and recipe.convention.momentum == "lr-outside":
        chain = [w.call(lr="1.0"), f"optax.scale_by_learning_rate({lr}, flip_sign=False)"]
    if decay and recipe.convention.weight_decay == "coupled":
        chain.insert(0, f"optax.add_decayed_weights({decay!r})")
    elif decay:
        chain.append(f"optax.add_decayed_weights(-lr * {decay!r})")
    if recipe.maximize:
        chain.insert(0, "optax.scale(-1.0)")
    optimizer = _listed("optax.chain", chain) if chain[1:] else chain[0]
    return w.module("import optax", "", f"return {optimizer}")


def _keras(w: Writing) -> str:
    decay = w.recipe.lr_decay
    lr = f"keras.optimizers.schedules.InverseTimeDecay(lr, 1, {decay!r})" if decay else "lr"
    seeding = f"""def build(self, variables):
    if not self.built:
        super().build(variables)
        for v in self._velocities:
            v.assign(keras.ops.full(v.shape, {w.seed!r}, v.dtype))"""
    return _subclassed(w, "import keras", seeding, lr=lr)


def _tf1(w: Writing) -> str:
    seeding = f"""def _create_slots(self, var_list):
    for v in var_list:
        start = tf.constant_initializer({w.seed!r})
        self._get_or_make_slot_with_initializer(
            v, start, v.shape, v.dtype.base_dtype, "rms", self.get_name()
        )
    super()._create_slots(var_list)"""
    return _subclassed(w, "import tensorflow as tf", seeding)


def _mlx(w: Writing) -> str:
    decay = w.recipe.lr_decay
    seeding = f"""def init_single(self, parameter, state):
    super().init_single(parameter, state)
    state["v"] += {w.seed!r}"""
    lr = f"lambda t: lr / (1 + t * {decay!r})" if decay else "lr"
    return _subclassed(w, "import mlx.optimizers", seeding, lr=lr)


def _paddle(w: Writing) -> str:
    seeding = f"""def _add_accumulator(self, name, param, **keywords):
    if name == self._mean_square_acc_str:
        keywords["fill_value"] = {w.seed!r}
    return super()._add_accumulator(name, param, **keywords)"""
    return _subclassed(w, "import paddle", seeding, "parameters=params")


def _subclassed(w: Writing, imports: str, seeding: str, *first: str, lr: str = "lr") -> str:
    """For a library that makes its state in a method, which `seeding` overrides where needed."""
    parameters = "params, " if first else ""
    if w.seed is None:
        return w.module(imports, parameters, f"return {w.call(*first, lr=lr)}")
    subclass = f"class Seeded({w.optimizer.constructor}):\n{indent(seeding, '    ')}"
    call = w.call(*first, lr=lr, constructor="Seeded")
    return w.module(imports, parameters, f"return {call}", subclass)


def _onnx(w: Writing) -> str:
    ends = ('["R", "T", "X", "G", "H"]', '["X_new", "H_new"]', 'domain="ai.onnx.preview.training"')
    node = w.call('"Adagrad"', *ends, lr=None)
    body = f'''"""The node, its input R, and the value that its input H starts from."""
node = {node}
return node, lr, {w.recipe.start!r}'''
    return w.module("import onnx", "", body)


WRITERS: dict[str, Callable[[Writing], str]] = {
    "torch": _torch,
    "timm": lambda w: _torch(w, "import timm.optim" + "\nimport torch" * (w.seed is not None)),
    "optax": _optax,
    "keras": _keras,
    "tf1": _tf1,
    "mlx": _mlx,
    "paddle": _paddle,
    "onnx": _onnx,
}
