"""What every package of pages shares: the browser's cookie, who is admitted, and signing in."""
