"""Networks. They import neither nnunetv2 nor SimpleITK."""
