"""What translation needs apart from the model. Nothing here imports TensorFlow or Keras."""
