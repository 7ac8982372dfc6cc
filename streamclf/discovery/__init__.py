"""Finding subjects in unlabelled text. Pure computation: nothing here knows of Kafka."""
