from .distilling import distil as distil
from .evaluating import evaluate as evaluate
from .generating import generate as generate
from .listing import models as models
from .painting import paint as paint
from .preparing import prepare as prepare
from .studying import study as study
from .sweeping import sweep as sweep
