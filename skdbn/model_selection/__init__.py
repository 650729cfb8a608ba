"""Jacobians and model comparison. Import the public names from `skdbn`."""
