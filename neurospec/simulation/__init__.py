"""Running a model on stimuli, and its labelled results."""
