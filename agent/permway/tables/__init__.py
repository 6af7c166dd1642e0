"""Tables as people save them: delimited text, xlsx and Parquet."""

from permway.tables.frame import read_table
from permway.tables.names import column_key

__all__ = ["column_key", "read_table"]
