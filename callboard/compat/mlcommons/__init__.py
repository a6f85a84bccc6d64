"""The rules that ML Commons' clients need beyond Callboard's own."""
