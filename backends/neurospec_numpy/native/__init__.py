"""Compiles any function of arrays into one native kernel, which holds no interpreter lock and allocates nothing.

The function runs once on stand-ins for a single sample (`tracing`), which records a `program`. That is fused into
loops (`scheduling`), given its `memory`, written out for LLVM (`emission`), and compiled (`machine`).

In a kernel every element is a vector that holds several samples, one in each lane. So arithmetic, reductions and
products fill the processor's vectors whatever a field's shape, and no sample's result depends on another's.
"""
