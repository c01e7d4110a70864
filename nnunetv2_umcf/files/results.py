"""The names within a fold's folder in nnUNet_results, and within a folder of predictions."""

FINAL, LATEST, BEST = "checkpoint_final.pth", "checkpoint_latest.pth", "checkpoint_best.pth"
VALIDATION, VALIDATION_WITHOUT_REPORTS = "validation", "validation_no_reports"
RECORD = "predictions.json"  # in an output folder: the model, and what made each mask
