"""An image's bill of materials, in CycloneDX."""
