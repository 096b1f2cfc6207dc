"""--on-demand: outputs of which a getter computes one value at a time."""
