# The form of Ahmadian, Rubin & Miller (2013), with a pair of populations at each coefficient.
# All the values here are this project's choices. Time is in excitatory time constants.
format: 1
description: A stabilised supralinear network, in which feedback inhibition tames an expansive power law
extends: interactions/none

nodes:
  interaction:
    equations: |
      excitation = G @ E
      inhibition = G @ I
      dE/dt         = -E + rate(drive + w_ee*excitation - w_ei*inhibition)
      tau_i * dI/dt = -I + rate(drive + w_ie*excitation - w_ii*inhibition)
      out     = sign(r) * gain * rbar * E
      rate(v) = k * relu(v)**n
    parameters:
      # w_ab is the weight to a from b. Strong input stays stable only if w_ei*w_ie > w_ee*w_ii.
      w_ee: 1.0
      w_ei: 1.0
      w_ie: 1.25
      w_ii: 0.75
      tau_i: 0.5
      k: 0.5
      n: 2
      gain: 2  # brings the mean response near that of `dn`
    operators:
      G: {type: band_interaction, space: 0.08, scale: 1.1, orientation: 30}
