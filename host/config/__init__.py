"""What the operator sets, and how it is read."""

from .errors import ConfigError, did_you_mean, validate
from .loading import load_config
from .resolved import Config, ConfigSource, parse_config

__all__ = ["Config", "ConfigError", "ConfigSource", "did_you_mean", "load_config", "parse_config", "validate"]
