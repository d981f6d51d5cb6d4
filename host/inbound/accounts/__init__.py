"""Bot accounts: keeping each channel open, taking in what it receives, and the lane's route out through it."""
