"""Reports to phrases to tokens to a cache."""
