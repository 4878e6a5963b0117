"""Maps the names in settings to component classes, which are imported on first use.

A stored model holds only such names and JSON options, so loading it never runs its author's code.
"""

import functools
import importlib.metadata
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from semdraft_tf.common.errors import InputError

_DRAFTS, _FUSIONS = "semdraft_tf.models.drafts", "semdraft_tf.layers.fusion"
_BASE_CLASSES = {
    "draft": f"{_DRAFTS}.base:Draft",
    "loss": "semdraft_tf.models.losses.base:Loss",
    "fusion": f"{_FUSIONS}:Fusion",
}
_BUILT_IN = {
    ("draft", "gaussian"): f"{_DRAFTS}.semantic:GaussianDraft",
    ("draft", "generator"): f"{_DRAFTS}.semantic:GeneratorDraft",
    ("draft", "source-gaussian"): f"{_DRAFTS}.semantic:SourceGaussianDraft",
    ("draft", "source"): f"{_DRAFTS}.semantic:SourceDraft",
    ("draft", "none"): f"{_DRAFTS}.semantic:NoDraft",
    ("fusion", "linear"): f"{_FUSIONS}:Fusion",
    ("fusion", "tanh"): f"{_FUSIONS}:TanhFusion",
    ("fusion", "relu"): f"{_FUSIONS}:ReluFusion",
    ("fusion", "gate"): f"{_FUSIONS}:GatedFusion",
}
_registered: dict[tuple[str, str], type] = {}


class UnregisteredComponentError(InputError):
    """A setting names a component that this process does not have."""


@functools.cache
def _find_entry_points(kind: str) -> dict[str, str]:
    entry_points = importlib.metadata.entry_points(group=f"semdraft_tf.{kind}")
    return {entry_point.name: entry_point.value for entry_point in entry_points}


@dataclass(frozen=True)
class ComponentNames:
    """The current names of one `kind`. Installed packages are scanned only for unknown names."""

    kind: str

    def __iter__(self) -> Iterator[str]:
        names = [name for kind, name in (*_BUILT_IN, *_registered) if kind == self.kind]
        yield from names
        yield from (name for name in _find_entry_points(self.kind) if name not in names)

    def check_name(self, name: Any) -> None:
        """Raise `UnregisteredComponentError` if `name` is not among them."""
        if name not in self:
            raise UnregisteredComponentError(
                f"{self.kind} must be one of {', '.join(self) or '(none is registered)'}, not "
                f"{name!r:.80}. For a custom {self.kind}, import the module that registers it, or "
                "install the package that has its entry point"
            )


def register_component[T: type](kind: str, name: str) -> Callable[[T], T]:
    """Return a class decorator that makes a component available under `name`.

    Write it as `@register_component("draft", "my-name")`. Registering a name again replaces its
    class for new models, so a notebook cell can be rerun.

    Args:
        kind: `"draft"` for a subclass of `Draft`, or `"loss"` for a subclass of `Loss`. A third
            kind, `"fusion"`, has an internal base class.
        name: The value for the setting `draft` or `losses`: lowercase letters, digits, `-` and `_`.

    Raises:
        InputError: `kind` or `name` is invalid, or `name` belongs to a built-in component.
    """
    if kind not in _BASE_CLASSES:
        raise InputError(f"kind must be one of {', '.join(_BASE_CLASSES)}, not {kind!r}")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise InputError(f"name must have only lowercase letters, digits, - and _, not {name!r}")
    if (kind, name) in _BUILT_IN:
        raise InputError(f"{name} is a built-in {kind}: choose another name")

    def register(component_class: T) -> T:
        _registered[kind, name] = component_class
        return component_class

    return register


def get_component(kind: str, name: str) -> Any:
    """Return the class that is registered as `name`, or raise `InputError`."""
    ComponentNames(kind).check_name(name)
    if not (component_class := _registered.get((kind, name))):
        reference = _BUILT_IN.get((kind, name)) or _find_entry_points(kind)[name]
        try:
            component_class = pkgutil.resolve_name(reference)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"cannot import the {kind} {name} from {reference}: {error}"
            ) from error
    base_class = pkgutil.resolve_name(_BASE_CLASSES[kind])
    if not (isinstance(component_class, type) and issubclass(component_class, base_class)):
        raise InputError(f"the {kind} {name} must be a subclass of {base_class.__name__}")
    return component_class


def check_options(kind: str, name: str, options: Mapping[str, Any]) -> None:
    """Raise `InputError` unless the component's constructor takes the keywords `options`."""
    signature = inspect.signature(get_component(kind, name).__init__)
    try:
        signature.bind(None, None, **options)
    except TypeError as error:
        names = ", ".join(list(signature.parameters)[2:]) or "none"
        raise InputError(
            f"invalid options for the {kind} {name}: {error}; it has {names}"
        ) from None


def create_component(kind: str, name: str, config: Any, options: Mapping[str, Any]) -> Any:
    """Construct the component `name` from `config` and the keyword arguments `options`."""
    check_options(kind, name, options)
    component = get_component(kind, name)(config, **options)
    if not hasattr(component, "trainable"):
        raise InputError(f"the {kind} {name} must call super().__init__(config) in its constructor")
    return component
