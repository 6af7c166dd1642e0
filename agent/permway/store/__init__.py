"""The state folder: the pipeline's memory, the outbox and recent profile, in one SQLite file."""

from permway.store.database import DamagedStoreError, StoreInUseError
from permway.store.store import Store

__all__ = ["DamagedStoreError", "Store", "StoreInUseError"]
