"""Stacks of layers. Import them from `skdbn`."""
