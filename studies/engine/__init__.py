"""What runs every study: jobs, workers, and the publishing of a folder."""
