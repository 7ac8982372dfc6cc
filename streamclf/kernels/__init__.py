"""Tooling for compiled code: the JIT decorators, SIMD operations and array helpers."""
