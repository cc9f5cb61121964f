"""Theorems that the band holds every result that the rounding model allows."""
