from . import workflows as workflows
from .errors import InputError as InputError
from .patterns.families import register_family as register_family
from .patterns.families.family import Family as Family
from .patterns.pattern import Pattern as Pattern
from .patterns.storage import load_patterns as load_patterns
from .recognisers.loading import load_recogniser as load_recogniser
