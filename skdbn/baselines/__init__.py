"""Density models with an exact likelihood, to set beside the Boltzmann machines."""
