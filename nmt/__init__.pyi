from . import errors as errors
from .api import CheckedPlan as CheckedPlan
from .api import Hook as Hook
from .api import Model as Model
from .api import Run as Run
from .api import check as check
from .api import load as load
from .api import train as train

__version__: str
