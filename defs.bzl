"""verlforge's public macros. docs/rules.md describes them."""

load("//tools/rules:image.bzl", _verl_image = "verl_image")
load("//tools/rules:native_package.bzl", _native_package = "native_package")
load("//tools/rules:suites.bzl", _verl_suites = "verl_suites")

native_package = _native_package
verl_image = _verl_image
verl_suites = _verl_suites
