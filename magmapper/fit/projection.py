"""The path that earlier manuals show for `magmapper.multipoles`."""

from magmapper.maps.projection import multipoles as multipoles
