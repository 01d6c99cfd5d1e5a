"""gpt-oss, and the privacy filter that is built on it."""
