"""What a model is to compute, and the symmetry that this has."""
