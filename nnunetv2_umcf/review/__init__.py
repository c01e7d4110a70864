"""A cohort's masks as a table and a page, with the cases that need a look first."""
