"""Matrix, on matrix-nio. It imports only what a plugin's channel would."""

from .adapter import MatrixChannel
from .settings import MatrixSettings

__all__ = ["MatrixChannel", "MatrixSettings"]
