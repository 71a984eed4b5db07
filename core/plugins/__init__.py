"""What plugins implement, and how they are found and asked what they can do."""

import time

STARTED = time.time_ns()
"""No plugin was loaded before this moment."""
