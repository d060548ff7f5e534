"""The path that earlier manuals show for `magmapper.maps.slices.plane`."""

from magmapper.maps.slices import plane as plane
