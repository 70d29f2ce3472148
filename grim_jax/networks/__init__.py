"""Q-networks, GAN networks, convolutions and activations."""
