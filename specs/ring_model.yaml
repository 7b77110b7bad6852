# The form of Ben-Yishai, Bar-Or & Sompolinsky (1995). All the values here are this project's choices.
#     neurospec simulate ring_model --time 600 --plot ring.png
format: 1
description: A ring of orientation columns that sharpens a weakly tuned input, and follows it when it turns

nodes:
  stimulus:
    description: The orientation on the screen, in radians
    equations: out = where(t < switch, first, second) * pi/180
    parameters: {first: 60, second: 120, switch: 200}  # degrees, degrees, ms

  ring:
    units: 90
    equations: |
      preferred   = pi * column / columns
      drive       = contrast * (1 - tuning + tuning * cos(2 * (preferred - stimulus)))
      tau * dm/dt = -m + relu(drive + J @ m - threshold)
    parameters:
      column: {coordinate: unit}
      columns: 90  # the same as `units`
      contrast: 2
      tuning: 0.1
      threshold: 1
      tau: 10  # ms
      inhibition: 3
      excitation: 3.5  # above 2, the ring and not the input sets the width of the tuning
    operators:
      J: {type: matrix, formula: (excitation * cos(2*pi * (i - j)/n) - inhibition) / n}
