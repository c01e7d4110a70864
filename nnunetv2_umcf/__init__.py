"""Report-guided brain tumour segmentation and modality-aware transformers for stock nnU-Net v2."""
