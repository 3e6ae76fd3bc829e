"""From typed columns to encoded concepts."""
