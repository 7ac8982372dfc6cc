"""`streamclf demo`: generated traffic for a fleet, and a live view of what the fleet makes of it."""
