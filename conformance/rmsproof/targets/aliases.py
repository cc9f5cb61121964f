"""The usual names of arguments. For each role, earlier names are preferred."""

SETTINGS = {
    # The order of the roles settles the names that have two meanings. `alpha` is η unless η has
    # another name, and then ρ. `decay` and `beta` are ρ unless ρ has another name, and then they
    # are left alone. `momentum` is ρ only where nothing else can be.
    "lr": "lr learning_rate lrs learning_rates learn_rate lrate step_size stepsize eta etas "
    "base_lr init_lr initial_lr lr_t alpha rate",
    "rho": "rho decay_rate rms_decay smoothing smoothing_constant discount discounting_factor "
    "forgetting_factor beta2 beta_2 b2 alpha gamma gamma1 beta decay decay_factor momentum",
    "eps": "eps epsilon fudge_factor fudge delta damping",
    "momentum": "momentum mom mu",
    "centered": "centered centred center centre",
    "weight_decay": "weight_decay wd l2 norm_coefficient",
    "lr_decay": "lr_decay learning_rate_decay decay_factor",
    "start": "start initial_accumulator_value initial_accumulator initial_scale "
    "init_accumulator initial_accum",
    "maximize": "maximize maximise",
}

DATA = {
    "x": "x x0 x1 xs param params parameter parameters p w ws weight weights theta theta0 var "
    "variable variables",
    "g": "g grads grad gradient gradients gs dx dw dtheta d_p param_grad",
    "state": "state accumulator acc accum r v s cache square_avg sq_avg avg_sq mean_square ms "
    "state_sum sum_sq sum_squares nu h G velocity",
    "buffer": "buffer buf momentum_buffer momentum_buf mom_buf mom velocity",
    "mean": "mean grad_avg mean_grad avg_grad mg",
    "t": "t step iteration step_count timestep",
    "size": "n d dim size numel length n_params num_params n_elements",
    "shape": "shape param_shape",
    "dtype": "dtype",
    "key": "key name param_name param_id index idx",
}

_GREEK = {"lr": "η", "rho": "ρ", "eps": "ε"}

ALIASES = {
    role: (names + " " + _GREEK.get(role, "")).split() for role, names in (SETTINGS | DATA).items()
}
PLURALS = frozenset({"grads", "gradients", "gs", "params", "parameters", "weights", "variables"})
AMBIGUOUS = frozenset({"alpha", "beta", "gamma", "decay", "decay_factor", "momentum"})
