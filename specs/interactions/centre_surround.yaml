# All the values here are this project's choices.
format: 1
description: Near units excite and far ones inhibit, through a difference of Gaussians
extends: interactions/none

nodes:
  interaction:
    equations: |
      dx/dt = drive - x + K @ f(x)
      out   = sign(r) * rbar * x
      f(x)  = ceiling * tanh(x / ceiling)
    initial: {x: drive}
    parameters:
      excitation: 0.5  # above 1, activity could sustain itself
      inhibition: 0.7
      ceiling: 3
    operators:
      centre: {type: band_interaction, space: 0.04, scale: 0.55, orientation: 15}
      surround: {type: band_interaction, space: 0.12, scale: 1.1, orientation: 30}
      K: excitation * centre - inhibition * surround
