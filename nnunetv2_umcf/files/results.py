"""The names within a fold's folder in nnUNet_results."""

FINAL, LATEST, BEST = "checkpoint_final.pth", "checkpoint_latest.pth", "checkpoint_best.pth"
VALIDATION, VALIDATION_WITHOUT_REPORTS = "validation", "validation_no_reports"
