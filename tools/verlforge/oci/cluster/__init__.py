"""Images as the single files that Enroot and Apptainer run."""
