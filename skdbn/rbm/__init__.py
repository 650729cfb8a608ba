"""The single-layer estimators. Import them from `skdbn`."""
