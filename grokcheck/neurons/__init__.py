"""The calculus of one neuron, which both the theorems and the constructed networks draw on."""
