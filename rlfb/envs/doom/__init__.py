"""ViZDoom's MyWayHome maze."""
