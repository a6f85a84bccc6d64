"""What the server and its workers both speak: states, reports, stages and abilities.

No rule and no database access belongs here.
"""
