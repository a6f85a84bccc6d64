"""The rules that Broadway's graders and clients need beyond Callboard's own."""
