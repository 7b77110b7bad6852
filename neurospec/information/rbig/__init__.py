"""Total correlation by iterative Gaussianisation: the flow and its layers."""
