"""The usual names of arguments. For each role, earlier names are preferred."""

from rmsproof_spec.rules import SETTINGS, SLOTS

# A slot's role has its name, except that the accumulator is simply the state.
ROLE_OF = {name: "state" if name == "accumulator" else name for name in SLOTS}

DATA = {
    "x": "x x0 x1 xs param params parameter parameters p w ws weight weights theta theta0 var "
    "variable variables",
    "g": "g grads grad gradient gradients gs dx dw dtheta d_p param_grad",
    **{ROLE_OF[name]: slot.names for name, slot in SLOTS.items()},
    "t": "t step iteration step_count timestep",
    "size": "n d dim size numel length n_params num_params n_elements",
    "shape": "shape param_shape",
    "dtype": "dtype",
    "key": "key name param_name param_id index idx",
}

ALIASES = {role: setting.names.split() for role, setting in SETTINGS.items()} | {
    role: names.split() for role, names in DATA.items()
}
PLURALS = frozenset({"grads", "gradients", "gs", "params", "parameters", "weights", "variables"})
AMBIGUOUS = frozenset({"alpha", "beta", "gamma", "decay", "decay_factor", "momentum"})
