"""What differs between machines: registries, certificates and the cache folder."""
