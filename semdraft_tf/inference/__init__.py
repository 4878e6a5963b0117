"""The text-to-text TensorFlow graph, and the engines that run it."""
