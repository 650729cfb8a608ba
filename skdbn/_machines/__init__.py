"""The layer types as plain maths: parameters, energy, conditionals, marginals and gradient."""
