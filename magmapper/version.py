"""The release number, stored in every file that magmapper writes."""

VERSION = "0.1.0"
