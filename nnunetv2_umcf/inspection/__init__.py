"""Looking at masks on their scans, and into a trained model: whether its text matters, and what its fusion did."""
