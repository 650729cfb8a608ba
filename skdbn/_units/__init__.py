"""What a unit is: independent units of each type under a field."""
