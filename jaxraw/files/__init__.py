"""Reading and writing pictures and raw files."""
