"""What every one-call fit shares: its result, and the integral over its hyperparameters."""
