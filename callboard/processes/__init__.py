"""Starting, finding and supervising programs on this machine."""
