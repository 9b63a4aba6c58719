"""Training: recipes, batch sampling, augmentation and the training loop."""
