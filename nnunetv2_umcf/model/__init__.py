"""What a trained model is: its settings, its record, its checkpoints and its network."""
