from containers import host  # noqa: F401
from frameworks import job  # noqa: F401
