"""Partition functions and likelihood estimators. Import the public names from `skdbn`."""
