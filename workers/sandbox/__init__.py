"""Running untrusted stages: under bubblewrap for the image "host", else in a container."""

from workers.sandbox.sandbox import Probe, Sandbox
from workers.sandbox.workspace import Workspace

__all__ = ["Probe", "Sandbox", "Workspace"]
