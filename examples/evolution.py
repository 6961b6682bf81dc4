"""CMA-ES from evosax on the sweep's own loss, with no gradients: `python examples/evolution.py`."""

import jax
from evosax.algorithms import CMA_ES

import camojax

problem, space = camojax.Problem(opacity=0.85), camojax.Bands(families="chevrons", colours=2)
start, units = space.init(jax.random.key(0)), {"width": 0.02, "angle": 0.4, "phase": 0.5, "colours": 40.0}


def pattern(offsets):
    return space.project(start._replace(**{k: getattr(start, k) + units[k] * offsets[k] for k in units}))


@jax.jit
def losses_of(problem, population, key):
    batch, loss_fn = problem.sample(key, 4), problem.loss(space)
    return jax.vmap(lambda offsets: loss_fn(pattern(offsets), batch, problem.weights)[0])(population)


origin = {name: 0 * getattr(start, name) for name in units}
strategy = CMA_ES(population_size=12, solution=origin)
state = strategy.init(jax.random.key(1), origin, strategy.default_params)
for key in jax.random.split(jax.random.key(2), 20):
    ask, sample, tell = jax.random.split(key, 3)
    population, state = strategy.ask(ask, state, strategy.default_params)
    losses = losses_of(problem, population, sample)
    state, _ = strategy.tell(tell, population, losses, state, strategy.default_params)
    print(f"mean loss {losses.mean():.3f}")
print("Still recognised:", problem.judge(space, pattern(strategy.get_mean(state))))
