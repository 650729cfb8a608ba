"""The conditional RBM: a model of some columns given others."""
