"""Blood-group tables and labels, as counts."""
