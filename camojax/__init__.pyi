from . import workflows as workflows
from .errors import InputError as InputError
from .patterns.storage import load_patterns as load_patterns
from .recognisers.loading import load_recogniser as load_recogniser
