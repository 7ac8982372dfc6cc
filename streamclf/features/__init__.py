"""Items to sparse vectors. Start at `extractors`, which holds the protocol that every model reads through."""
