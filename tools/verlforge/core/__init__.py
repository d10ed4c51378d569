"""What every other package uses: errors, files, processes, locks and this machine's settings."""
