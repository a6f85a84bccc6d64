"""Other systems' protocols and data, mapped onto Callboard's own rules."""
