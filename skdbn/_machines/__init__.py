"""How units are coupled, as plain maths: energies, conditionals, marginals and gradients."""
