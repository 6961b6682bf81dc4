"""Four restarts on two models in one compiled loop: `python examples/own_loop.py [FACES MODEL,MODEL]`."""

import sys

import jax

import camojax
from camojax import search

scout = camojax.load_recogniser("scout")
twin = camojax.Recogniser("twin", lambda w, x: scout.network(w, x[:, :, ::-1]), scout.weights, threshold=0.4)
faces, models = sys.argv[1:] or (None, [scout, twin])
problem, space = camojax.Problem(faces=faces, models=models, opacity=0.85), camojax.Bands(colours=4)
adam, loss_fn = search.default_optimiser(space, [(30, 0.2)]), problem.loss(space)


def restart(problem, key):
    def step(state, key):
        return search.step(state, problem.sample(key, 4), problem.weights, loss_fn, space, adam)

    return jax.lax.scan(step, search.init(key, space, adam), jax.random.split(key, 30))


states, info = jax.jit(jax.vmap(restart, (None, 0)))(problem, jax.random.split(jax.random.key(0), 4))
best = jax.tree.map(lambda x: x[info.loss[:, -10:].mean(axis=1).argmin()], states.params)
print("Still recognised:", problem.judge(space, best))
camojax.save_pattern("runs/own-loop.json", space, best, opacity=0.85)
camojax.workflows.paint(pattern="runs/own-loop.json")
