"""The path that earlier manuals show for `magmapper.export` and `magmapper.to_magpylib`."""

from magmapper.maps.exporting import export as export
from magmapper.maps.exporting import to_magpylib as to_magpylib
