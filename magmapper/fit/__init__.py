"""From readings to a field map."""
