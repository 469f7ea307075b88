"""The formulas of special functions, as PyTensor graphs."""
