"""The design problem: allowed points, noise, criterion and working basis."""
