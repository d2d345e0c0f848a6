"""OpenAI's Video PreTraining (VPT) agent: network, actions and files."""
