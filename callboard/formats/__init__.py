"""Reading and writing the files that users bring. Nothing here reaches a server of ours."""
