"""The gradebook: submissions, the grades that follow from them, overrides and regrades."""
