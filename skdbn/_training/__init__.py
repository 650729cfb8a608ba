"""Learning algorithms for Boltzmann machines. None names a type of unit or of machine."""
