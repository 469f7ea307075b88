"""Binary time series."""
