"""DeepMind Lab, each engine in a process of its own."""
