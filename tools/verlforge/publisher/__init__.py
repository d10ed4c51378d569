"""Gets what needs a client of its own: git trees and container images."""
