"""An expert's transitions, read from rlfb's files and those of imitation, Minari and DI-engine."""

from rlfb.data.demonstrations.reading import ActionScale, Demonstrations, read_demonstrations
from rlfb.data.demonstrations.recording import Recorded
from rlfb.data.demonstrations.writing import write_demonstrations

__all__ = ["ActionScale", "Demonstrations", "Recorded", "read_demonstrations", "write_demonstrations"]
