"""Mixtures on plain arrays: their densities, their M steps, and EM with its starts."""
