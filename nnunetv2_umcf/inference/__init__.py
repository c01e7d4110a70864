"""The sliding window, the predictor, and the adapter to the stock predictor."""
