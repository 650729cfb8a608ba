"""Populations of chains, and exact sums. Training, log Z and `sample` all draw on them."""
