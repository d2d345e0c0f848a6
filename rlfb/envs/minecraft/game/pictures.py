"""From a full-size frame to the agent's picture."""

import cv2
import numpy as np


def squeezed(frame: np.ndarray, side: int) -> np.ndarray:
    """As VPT was trained: no crop and no antialiasing. OpenAI warns that other resizers harm its agents."""
    return cv2.resize(frame, (side, side), interpolation=cv2.INTER_LINEAR)
