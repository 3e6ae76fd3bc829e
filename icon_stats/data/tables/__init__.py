"""One reader for concept tables and feature tables, from a file or from memory."""

from icon_stats.data.tables.formats import is_table_path, open_table
from icon_stats.data.tables.frames import load_table, requested, table_ids
from icon_stats.data.tables.source import Table

__all__ = ["Table", "is_table_path", "load_table", "open_table", "requested", "table_ids"]
