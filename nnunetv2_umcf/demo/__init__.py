"""The demo: generated twin-lesion phantoms, taken through the whole path."""
