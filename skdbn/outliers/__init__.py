"""Find odd rows, and their odd cells, with density models."""
