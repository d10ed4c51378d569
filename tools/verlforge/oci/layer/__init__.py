"""Packs packages into OCI layers."""
