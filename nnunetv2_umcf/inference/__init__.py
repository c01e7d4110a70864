"""The sliding window, the engine and the predictor."""
