"""`SampleLayer`, the base of all layers that work on one sample at a time."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from detection_ops.fields import IMAGE, table
from detection_ops.layers import composer, mistakes
from detection_ops.layers.base import TensorLayer, to_config_value

RANDOM_SIZE = "The size of its result is drawn at random."


class Zoom(NamedTuple):
    """A detailed `max_zoom`, for a layer that one factor does not describe.

    Attributes:
        factor: The most that the layer enlarges, or by which its crop shortens the shorter side.
        longer: The limit on the longer side in pixels, if the layer first resizes the image.
        shorter: The same limit on the shorter side.
        reshapes: Whether it may change the canvas's aspect ratio.
        window: Whether it crops to a size of its own, which a later resize enlarges without bound.
    """

    factor: float = 1
    longer: float = 0
    shorter: float = 0
    reshapes: bool = True
    window: bool = False


class SampleLayer(TensorLayer, composer.Step):
    """The base of a layer of your own: define `apply`, and `max_zoom` if it moves the image.

    Called as `layer(x, training=False, seed=None)`, where `x` is a sample, an image (`[H, W, C]`
    or encoded), or a batch of either. An image gives an image. Set `geometric = False` on a layer
    that moves nothing, and `needs_pixels = True` on one that calls `plan.map_image`. Keras
    compiles it with XLA only if its constructor sets `self.supports_jit = True`.

    Args:
        fields: Your own fields, which are to follow the image: each a `fields.Field`, or the key
            of a plain per-object field. Those of any step hold for its whole pipeline.

    Example:
        >>> class Double(layers.SampleLayer):
        ...     def apply(self, plan, context):
        ...         return plan.place(resize=plan.size * 2)
        ...
        ...     def max_zoom(self, training):
        ...         return 2
        >>> Double()(tf.zeros([4, 6, 3])).shape
        TensorShape([8, 12, 3])
    """

    trained_on_tiles = False  # Set by a config whose training has a `RandomTile`.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        is_ours = cls.__module__.startswith("detection_ops.")
        if not is_ours and "apply" in vars(cls) and "max_zoom" not in vars(cls):
            cls.max_zoom = SampleLayer.max_zoom  # type: ignore[method-assign]  # The parent's is stale.
        if not is_ours and "apply" in vars(cls):
            cls.not_compiled = "Its `apply` is not known to compile."

    def __init__(self, *, fields: Iterable[Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fields = tuple(table(fields or ()).values())

    def _select_input(self, x: Any) -> Any:
        first = next(iter(composer.reading_steps([self])), None)
        if isinstance(first, composer.Reader):
            return first.select(x)
        is_pair = isinstance(x, tuple) and len(x) == 2 and isinstance(x[1], Mapping)
        if is_pair and all(
            isinstance(step, SampleLayer) for step in composer.flatten([self]) or [None]
        ):
            raise ValueError(
                f"{type(self).__name__} takes a sample. For (images, targets), put it in a "
                "Pipeline that starts with FromKerasTargets. Received: a tuple"
            )
        if isinstance(x, Mapping) and IMAGE in x and composer.is_geometric([self]):
            # Steps never see what is no tensor. A step of the user's may rename any other key.
            steps = composer.flatten([self], composer.Group)
            all_ours = all(type(step).__module__.startswith("detection_ops.") for step in steps)
            given = {k: v for k, v in x.items() if all_ours or isinstance(v, Mapping)}
            mistakes.refuse_unknown_annotations(given, composer.field_table(self))
        return x

    def max_zoom(self, training: bool) -> float | Zoom | None:
        """Returns the most that this layer enlarges the image, or that its crop shortens a side.

        `data.load`'s cache keeps an image no larger than all steps together need. None means
        unknown, and keeps it whole. `training` is the mode.
        """
        return None if self.geometric else 1

    def call(self, x: Any, training: bool = False, seed: Any = None) -> Any:
        return composer.call(self, x, training, seed)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config.pop("fields", None)
        return config | {"fields": to_config_value(self.fields)} if self.fields else config
