"""What others check an image by: its bill of materials, its provenance and its signatures."""
