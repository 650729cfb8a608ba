"""How work is run: in blocks, on threads or a cluster, with progress. Knows no model."""
