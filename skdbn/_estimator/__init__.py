"""What every scikit-learn shell shares: validation, saving and the density interface."""
