"""Real Minecraft, through MineRL 1.0 under an interpreter of its own."""
