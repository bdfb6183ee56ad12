"""The steps of `moe` and of a ranked gate's two stages, in JAX with `jit` and `lax.scan`.

It gets each epoch's batches and rates ready-made, but draws its own dropout, as we do.
"""

import math

import numpy as np

from moebench.engines.shuffle import FIRST_UNIT, MULTIPLIERS, dropout_threshold, row_keys
from moebench.model.argmax import LOGIT_SCALE
from moebench.model.objectives import FADING, LEAST_RIGHT
from moebench.model.penalties import LEAST_ERROR
from moebench.settings.train import ADAM_BETA1, ADAM_EPSILON

BY_FEATURE = ("gate.network.layer1.weight", "experts.weight", "experts.module.weight")


def objective_of(job, recipe):
    import jax
    import jax.numpy as jnp
    from jax.nn import log_sigmoid, log_softmax, logsumexp, softmax

    model, frozen = job.model, jax.lax.stop_gradient

    def kept(keys, first, count):
        value = keys[:, None] + np.arange(first, first + count, dtype=np.uint32)
        for shift, multiplier in zip((16, 15), MULTIPLIERS, strict=True):
            value = (value ^ (value >> shift)) * np.uint32(multiplier)
        share = model.tabular.dropout
        return (value ^ (value >> 15) >= np.uint32(dropout_threshold(share))) / (1 - share)

    def scores(w, x, keys):
        def layer(name, inputs):
            return inputs @ w[f"gate.{name}.weight"].T + w[f"gate.{name}.bias"]

        lines, hidden = model.tabular.ramps, model.gate.hidden
        ramps = (x[:, lines.columns.numpy()] - lines.centres.numpy()) * lines.slopes.numpy()
        ramps, drops = jnp.clip(ramps, -1, 1), model.tabular.dropout
        ramps = ramps * kept(keys, FIRST_UNIT + hidden, ramps.shape[1]) if drops else ramps
        units = jax.nn.relu(layer("network.layer1", x) + ramps @ w["gate.network.ramp_weight"].T)
        units = units * kept(keys, FIRST_UNIT, hidden) if drops else units
        return layer("layer3", jnp.tanh(layer("network.layer2", units)))

    def logits(w, x):
        margins = x @ w["experts.weight"].T / jnp.linalg.norm(x, axis=1, keepdims=True)
        return LOGIT_SCALE * math.sqrt(2) * margins

    def top_k(w, x, y, keys):
        all_scores = scores(w, x, keys)
        best, chosen = jax.lax.top_k(all_scores, 2)
        right = log_sigmoid((2 * y - 1)[:, None] * jnp.take_along_axis(logits(w, x), chosen, 1))
        load = jax.nn.one_hot(chosen[:, 0], model.gate.experts).mean(0)
        balance = model.gate.experts * load @ softmax(all_scores).mean(0)
        return -logsumexp(log_softmax(best) + right, 1).mean() + recipe.balance * balance

    def network(w, x, y, keys):
        return -(log_softmax(scores(w, x, keys)) * jax.nn.one_hot(y, 2)).sum(1).mean()

    def experts(w, x, estimates, keys):
        second = jax.nn.sigmoid(logits(w, x))
        right = estimates[:, :1] * (1 - second) + estimates[:, 1:] * second
        floors, raised = softmax(w["gate.share_bias"]), jax.nn.sigmoid(w["gate.raised_bias"])
        order = jnp.argsort(-frozen(right), 1)
        floors, right = floors[order], jnp.take_along_axis(right, order, 1)
        filled = jnp.clip(raised - (floors.cumsum(1) - floors), 0, floors)
        gain = math.expm1(model.gate.epsilon)
        gate = (floors + gain * filled) / (1 + gain * raised)
        fade = (1 - recipe.progress(0)) ** FADING
        excess = -jnp.log(right + LEAST_RIGHT) - (1 - right)
        return (gate * (1 - right) + fade * frozen(gate) * excess).sum(1).mean()

    def regression(w, x, y, keys):
        log_gate = log_softmax(scores(w, x, keys))
        means = x @ w["experts.module.weight"].T + w["experts.intercept_bias"]
        sigmas = float(model.experts.least_sigma) + jnp.exp(w["experts.sigma_bias"])
        logs = -jnp.log(sigmas) - ((y[:, None] - means) / sigmas) ** 2 / 2
        error = (((jnp.exp(log_gate) * means).sum(1) - y) ** 2).mean()
        penalty = recipe.mean_error * jnp.log(error + LEAST_ERROR)
        return -logsumexp(log_gate + logs, 1).mean() + penalty

    if job.estimates is not None:
        return experts
    return regression if model.gaussian else top_k if model.by_margins else network


def jax_epoch(job, recipe):
    """A function that trains an epoch, and one that gives the weights."""
    import jax
    import jax.numpy as jnp

    rows, objective = len(job.labels), objective_of(job, recipe)
    beta1, beta2, decay = ADAM_BETA1, recipe.adam_beta2, recipe.decay_a_step(rows)

    def step(state, batch):
        x, y, keys, factor, number = batch
        gradients = jax.grad(objective)({k: v[0] for k, v in state.items()}, x, y, keys)
        seen, moved = (x != 0).any(0), {}
        for name, gradient in gradients.items():
            weight, mean, variance = state[name]
            mean = beta1 * mean + (1 - beta1) * gradient
            variance = beta2 * variance + (1 - beta2) * gradient * gradient
            rate = factor * recipe.lr * (recipe.gate_lr_ratio if name.startswith("gate.") else 1)
            spread = jnp.sqrt(variance / (1 - beta2**number)) + ADAM_EPSILON
            weight = weight if name.endswith("bias") else weight * (1 - factor * decay)
            moved[name] = weight - rate / (1 - beta1**number) * mean / spread, mean, variance
            if name in BY_FEATURE:
                pairs = zip(moved[name], state[name], strict=True)
                moved[name] = tuple(jnp.where(seen, new, old) for new, old in pairs)
        return moved, None

    keys = row_keys(np.int64(job.seed), np.int64(0), np.arange(rows))
    order = keys.argsort().reshape(-1, recipe.batch_size)
    targets = job.labels if job.estimates is None else job.estimates
    by_row = job.rows.toarray(), targets, keys.astype(np.uint32)
    by_step = recipe.rate_factors(0, rows), np.arange(1.0, len(order) + 1)
    batches = [*(jnp.array(each[order]) for each in by_row), *map(jnp.array, by_step)]
    weights = {name: each.detach().numpy() for name, each in job.model.named_parameters()}
    state = {name: tuple(map(jnp.array, (w, 0 * w, 0 * w))) for name, w in weights.items()}
    run = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0])

    def train():
        state.update(jax.block_until_ready(run(state, batches)))

    return train, lambda: {name: np.asarray(each[0]) for name, each in state.items()}
