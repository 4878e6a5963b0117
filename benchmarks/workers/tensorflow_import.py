"""Import TensorFlow as the `semdraft` command does, and exit."""

from semdraft_tf.common.startup import import_tensorflow, register_gc_freeze_hook

register_gc_freeze_hook()
import_tensorflow()
