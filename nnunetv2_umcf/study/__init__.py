"""The papers' models and our controls, trained at equal steps and scored on the same cases."""
