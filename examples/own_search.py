"""Eight restarts from `init` and `step` alone: `python examples/own_search.py`."""

from functools import partial

import jax

import camojax
from camojax import search
from camojax.faces.portraits import vary_portraits

model, faces = camojax.load_recogniser("scout"), vary_portraits(count=4)
batch = search.Batch(faces.crops, faces.masks, anchors=model.embed(faces.crops[:, :, ::-1]))
space = camojax.Bands(slants="diagonal")
optimiser = search.default_optimiser(space, ((30, 0.2),))
loss_fn = search.flat_loss(space, model)

step = partial(search.step, loss_fn=loss_fn, space=space, optimiser=optimiser)
step_all = jax.jit(jax.vmap(step, in_axes=(0, None, None)))
states = jax.vmap(lambda key: search.init(key, space, optimiser))(jax.random.split(jax.random.key(0), 8))
for number in range(30):
    states, info = step_all(states, batch, model.weights)
    print(f"step {number}: lowest mean cosine {info.loss.min():.3f}")
