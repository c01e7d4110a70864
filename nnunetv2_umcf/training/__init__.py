"""The shared trainer, its recipes, losses and augmentation."""
