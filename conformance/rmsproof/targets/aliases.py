"""The usual names of arguments. For each role, earlier names are preferred."""

from rmsproof_spec.rules import Rule

# The names of settings and of state are in each rule's declaration.
DATA = {
    "x": "x x0 x1 xs param params parameter parameters p w ws weight weights theta theta0 var "
    "variable variables",
    "g": "g grads grad gradient gradients gs dx dw dtheta d_p param_grad",
    "state": "state",
    "t": "t step iteration step_count timestep state_step step_num",
    "size": "n d dim size numel length n_params num_params n_elements",
    "shape": "shape param_shape",
    "dtype": "dtype",
    "key": "key name param_name param_id index idx",
    "indices": "indices rows row_ids row_indices ids idx idxs index",
    "config": "config cfg hyperparams hyperparameters hparams hp options opts settings",
}
PLURALS = frozenset({"grads", "gradients", "gs", "params", "parameters", "weights", "variables"})
AMBIGUOUS = frozenset({"alpha", "beta", "gamma", "decay", "decay_factor", "momentum", "delta"})
PAIR = "betas"  # one argument for beta1 and beta2

# These take the settings of one of our rules, or have its name in theirs, and are something else.
_OTHERS = (
    "sgd asgd rprop adadelta adafactor adabelief adabound adamax adamod adamp nadam nadamw radam "
    "qhadam lamb lars lion novograd yogi ftrl madgrad shampoo muon"
)
OTHER_ALGORITHMS = frozenset(_OTHERS.split())


def role_of(slot: str) -> str:
    """A slot's role has its name, except that the accumulator is simply the state."""
    return "state" if slot == "accumulator" else slot


def aliases(rule: Rule) -> dict[str, list[str]]:
    """By role: each setting, each slot, and the data that any rule may be given."""
    slots = {role_of(name): slot.names for name, slot in rule.state.items()}
    settings = {name: setting.names for name, setting in rule.settings.items()}
    declared = {role: f"{names} {role}" for role, names in (slots | settings).items()}
    return {role: names.split() for role, names in (DATA | declared).items()}


def plain(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()
