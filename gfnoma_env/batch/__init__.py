"""The batched environment. Every other interface wraps it."""
