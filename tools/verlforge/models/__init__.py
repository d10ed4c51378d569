"""Models and data sets from Hugging Face, pinned by commit and hash."""
