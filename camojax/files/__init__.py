"""Reading, writing, hashing, caching and downloading files."""
