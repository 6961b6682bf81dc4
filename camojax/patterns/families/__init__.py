"""The families of patterns, by name."""

import jax

from camojax.patterns.families.family import SHAPE_NUMBERS, Family
from camojax.patterns.families.straight import CHEVRONS, STRIPES

# Checkpoints hold a family's position here, so new ones go last.
FAMILIES = {family.name: family for family in (STRIPES, CHEVRONS)}
PAPER_FAMILIES = (STRIPES.name, CHEVRONS.name)


def register_family(family: Family) -> None:
    """Lets this process search, draw and read a family of your own."""
    if len(family.shape) > SHAPE_NUMBERS or family.name != family.name.lower():
        raise ValueError(f"A family has a lower-case name, and at most {SHAPE_NUMBERS} numbers of its own.")
    FAMILIES[family.name] = family
    jax.clear_caches()  # compiled renderers know only the earlier families
