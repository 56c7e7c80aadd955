# The soak test, and the proof that each known fault has a test.
