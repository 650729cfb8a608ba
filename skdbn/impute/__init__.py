"""Fill the gaps of a table from a density model."""
