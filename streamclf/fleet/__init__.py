"""What can be done to a fleet, as calls that return values and print nothing. `Fleet` is the way in."""

from streamclf.fleet.client import Fleet
from streamclf.fleet.context import Progress, StalePlan

__all__ = ["Fleet", "Progress", "StalePlan"]
