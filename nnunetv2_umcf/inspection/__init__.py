"""Looking into a trained model: whether its text matters, and what its fusion did."""
