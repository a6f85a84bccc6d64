"""The rules for Broadway's graders, and for moving a Broadway server's data over."""
