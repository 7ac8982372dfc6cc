"""What a worker measures: its metrics, and the offsets of the fleet's topics."""
