"""Regular grids in the formats of other programs, and multipole coefficients."""
