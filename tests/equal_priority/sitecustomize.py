"""Python runs this at the start of each process that a test starts.

A worker's child lowers its priority in favour of the worker. Here it would also yield to every other test,
and get a fortieth of a core.
"""

import os

os.nice = lambda _: os.getpriority(os.PRIO_PROCESS, 0)
