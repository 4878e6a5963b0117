"""The settings of an export, apart from those of the search."""

from dataclasses import dataclass

from semdraft_tf.config.fields import Settings, define_setting


@dataclass(frozen=True)
class ExportConfig(Settings):
    max_bytes: int = define_setting(
        32_768,
        "a longer row gets an empty translation, and is reported as truncated",
        minimum=4096,  # the warm-up requests have to fit
        below=2**30,
    )
    xla: bool = define_setting(
        False, "compile the search, for a server that is started with XLA enabled"
    )
