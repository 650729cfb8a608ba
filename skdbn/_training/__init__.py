"""Learning algorithms. None names a concrete layer type."""
