"""Finding, checking, reading and writing the files that users bring. Imports no torch."""
