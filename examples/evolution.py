"""CMA-ES from evosax on the sweep's own loss, with no gradients: `python examples/evolution.py`."""

import jax
from evosax.algorithms import CMA_ES

import camojax

problem, space = camojax.Problem(opacity=0.85), camojax.Bands(families="chevrons", colours=2)
start, units = space.init(jax.random.key(0)), {"width": 0.02, "angle": 0.4, "phase": 0.5, "colours": 40.0}


def pattern(offsets):
    return space.project(start._replace(**{k: getattr(start, k) + units[k] * offsets[k] for k in units}))


@jax.jit
def generation(problem, state, key):
    ask, sample, tell = jax.random.split(key, 3)
    population, state = strategy.ask(ask, state, strategy.default_params)
    batch, loss_fn = problem.sample(sample, 4), problem.loss(space)
    losses, _ = jax.vmap(lambda offsets: loss_fn(pattern(offsets), batch, problem.weights))(population)
    return strategy.tell(tell, population, losses, state, strategy.default_params)[0], losses.mean()


origin = {name: 0 * getattr(start, name) for name in units}
strategy = CMA_ES(population_size=12, solution=origin)
state = strategy.init(jax.random.key(1), origin, strategy.default_params)
for key in jax.random.split(jax.random.key(2), 20):
    state, loss = generation(problem, state, key)
    print(f"mean loss {loss:.3f}")
print("Still recognised:", problem.judge(space, pattern(strategy.get_mean(state))))
