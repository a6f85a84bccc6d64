"""The prediction path: requests from web to replicas over Redis lists, and the answers back."""
