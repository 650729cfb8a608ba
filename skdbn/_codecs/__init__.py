"""How rows of data become the states of units, and back."""
