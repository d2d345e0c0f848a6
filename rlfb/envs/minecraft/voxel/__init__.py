"""A small block world that stands in for Minecraft. It is not Minecraft."""
