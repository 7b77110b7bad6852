"""Every solver, written once for all backends, and the policy that chooses among them."""
