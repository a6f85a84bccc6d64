web: callboard web --port ${PORT:-1470}
control: callboard control
beat: callboard beat
worker: callboard worker start $(hostname)
