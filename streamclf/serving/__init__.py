"""The serving pipeline, which decodes messages, scores them and publishes the predictions."""
