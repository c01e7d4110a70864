"""BraTS from download to upload: editions, conversion, post-processing and submission."""
