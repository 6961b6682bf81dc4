import jax
import jax.numpy as jnp
import numpy as np
import pytest

from camojax.ops.painting import mix
from camojax.ops.platforms import lowering_for


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("shape", [(28, 3), (5,)])
def test_the_gradient_of_mix_is_that_of_a_matrix_product(platform, shape):
    rng = np.random.default_rng(0)
    weights, planes = (rng.standard_normal(size, np.float32) for size in [(2, 3, 4), (2, 4, *shape)])

    def gradients(function):
        return jax.vmap(jax.grad(lambda *inputs: jnp.sin(function(*inputs)).sum(), (0, 1)))(weights, planes)

    with lowering_for(platform):
        ours = gradients(lambda weights, planes: jnp.stack(mix(weights, list(planes))))
    for found, wanted in zip(ours, gradients(lambda w, x: jnp.tensordot(w, x, 1)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
