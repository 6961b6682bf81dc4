from .preparing import prepare as prepare
from .sweeping import sweep as sweep
