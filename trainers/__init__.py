"""The named trainers, to give to -tr or to subclass. Installed as nnunetv2_umcf.trainers."""
