"""The methods that ICON is compared with. Internal."""
