"""A label map in the form that the strict reader looks things up in."""

import functools

from detection_ops.decoding import label_map, lookup

AMBIGUOUS = -2
"""What `Classes.by_text` gives for a display name that several classes share."""


class Classes:
    """The lookups of one label map, each built on first use."""

    def __init__(self, source: label_map.LabelMap) -> None:
        self.source = source

    @functools.cached_property
    def by_text(self) -> lookup.TextTable:
        """A name's id, or else a display name's."""
        shown: dict[str, int] = {}
        for item in self.source.proto.item:
            if item.display_name and shown.setdefault(item.display_name, item.id) != item.id:
                shown[item.display_name] = AMBIGUOUS
        return lookup.TextTable({**shown, **self.source.ids})

    @functools.cached_property
    def has_id(self) -> lookup.IdSet:
        return lookup.IdSet(self.source.names)

    @functools.cached_property
    def keypoint_slots(self) -> lookup.TextTable:
        return lookup.TextTable(label_map.keypoint_slots(self.source.proto))

    @functools.cached_property
    def ancestors(self) -> lookup.Relatives:
        return lookup.Relatives(self.source.proto, "ancestor_ids")

    @functools.cached_property
    def descendants(self) -> lookup.Relatives:
        return lookup.Relatives(self.source.proto, "descendant_ids")
