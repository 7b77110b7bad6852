"""What the noisy responses of a node tell about the stimulus."""
