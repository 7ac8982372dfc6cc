"""How recent traffic is clustered."""

from typing import Annotated, Literal

from pydantic import Field

from streamclf.settings.section import ANY_CASE, Duration, Section

Linkage = Literal["average", "complete", "single", "ward", "bisecting"]


class DiscoverySettings(Section):
    period: Duration = 300
    """Time between runs. 0 turns discovery off."""
    window: int = Field(default=10_000, ge=1, le=500_000)
    """How many of the fleet's newest messages each run clusters."""
    linkage: Annotated[Linkage, ANY_CASE] = "average"
    """How the tree is built: average, complete, single or ward linkage, or bisecting k-means."""
    min_size: int = Field(default=5, ge=1)
    """The fewest messages that make a cluster."""
