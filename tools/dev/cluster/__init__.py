"""A remote cache and executor on loopback, from the packages of //images:cluster."""
