from .evaluating import evaluate as evaluate
from .preparing import prepare as prepare
from .studying import study as study
from .sweeping import sweep as sweep
