"""The look-back in numpy alone. The net is only a function from windows to forecasts."""
