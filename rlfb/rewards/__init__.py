"""What the agent is paid in."""
