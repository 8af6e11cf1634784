"""Results on disk: one netCDF file each, which contains data and no code."""
