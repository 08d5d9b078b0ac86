"""Looks inside a torch module by watching what it computes, so that neither names nor layer types matter."""
