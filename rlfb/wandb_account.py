"""What runs and reports both need to know before they talk to Weights & Biases."""

import os


def quieten() -> None:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")


def is_logged_in() -> bool:
    """Whether there is a key in the environment or the netrc file. `wandb.login` would ask the server."""
    import wandb
    from wandb.sdk.lib import wbauth

    host = wandb.setup().settings.base_url
    return wbauth.authenticate_session(host=host, source="rlfb", prompt=False, update_session=False) is not None
