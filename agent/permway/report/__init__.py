"""HTML reports that open offline."""
