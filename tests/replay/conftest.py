from tests.support.mosquitto import mosquitto  # noqa: F401
from tests.support.reports import opened  # noqa: F401
