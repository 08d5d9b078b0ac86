"""Built-in forward passes for files of weights. The user or the file declares which one; none is inferred."""
