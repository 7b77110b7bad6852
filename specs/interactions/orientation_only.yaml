# The network of retina_v1_wc with another kernel. W is derived from `dn`, so the kernel is changed there.
format: 1
description: Wilson-Cowan inhibition between orientations only, at one place and scale
extends: retina_v1_dn

nodes:
  dn:
    operators:
      G: {space: 0, scale: 0}  # a width of 0 pools nothing along that axis

  interaction:
    use: wilson_cowan
    inputs: {r: v1}
    equivalent_to: {node: dn, mapping: first_order}
    parameters:
      xhat: {scale: [0.0473, 0.0684, 0.631, 2.79, 10.6], measure: abs(dn)}
