"""The layers that `tune` puts in place of stock ones."""
